package hosts

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/tests/harness"
)

func TestAJobWaitsForABusyHostUntilTheOtherHasWhatItLacked(t *testing.T) {
	script := func(path string) error { return os.WriteFile(path, []byte("#!/bin/sh\nexec sh \"$@\"\n"), 0o777) }
	folder := func(path string) error { return os.Mkdir(path, 0o777) }
	for name, lack := range map[string]struct {
		flag, reason string
		make         func(string) error
	}{
		"folder": {"--workdir", "cannot run in the folder", folder},
		"shell":  {"--shell", "is not an executable file", script},
	} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t)
			mkdir(t, c.Path("shared"))
			if err := lack.make(c.Path("shared/thing")); err != nil {
				t.Fatal(err)
			}
			c.StartExecutor("good", "--cpus", "1")
			hidden := startWithout(c, "bad", c.Path("shared"))
			occupy(c, "good")
			job := c.Submit(numbered(20, lack.flag, c.Path("shared/thing"), "echo $MUSTER_HOST $MUSTER_ATTEMPT; : {}")...)
			expectWords(t, c.AwaitWhy(job, "on host bad"), lack.reason)
			expectWords(t, c.Must("executors"), "FAULTS", "job "+job+": ", lack.reason)
			expectWords(t, c.Must("executors", "--json"), `"faults"`, lack.reason)
			if got := c.Must("run", "echo $MUSTER_HOST; : {}", ":::", "other job"); got != "bad\n" {
				t.Errorf("another job ran on %q", got)
			}

			c.Driver.Kill()
			c.StartDriver()
			c.AwaitWhy(job, "on host bad")

			if err := lack.make(filepath.Join(hidden, "thing")); err != nil {
				t.Fatal(err)
			}
			c.Must("wait", job)
			if got := c.Must("logs", job); got != strings.Repeat("bad 1\n", 20) {
				t.Errorf("the tasks printed %q", got)
			}
		})
	}
}

func TestTasksThatNoHostCanRunFailWithoutWaitingForABusyOne(t *testing.T) {
	c := startCluster(t)
	c.StartExecutor("idle", "--cpus", "2")
	c.StartExecutor("busy", "--cpus", "1")
	occupy(c, "busy")
	got := c.Run(numbered(30, "run", "--workdir", "nowhere", "true")...)
	if expectWords(t, got.Stderr, "cannot run in the folder", "nowhere"); got.Exit != 30 {
		t.Errorf("with no folder: %+v", got)
	}
	for i := 21; i <= 40; i++ {
		mkdir(t, c.Path("d"+strconv.Itoa(i)))
	}
	got = c.Run(numbered(40, "run", "--workdir", "d{}", "echo")...)
	if expectWords(t, got.Stderr, "cannot run in the folder"); got.Exit != 20 || strings.Count(got.Stdout, "\n") != 20 {
		t.Errorf("with half of the folders: %+v", got)
	}
	if faults := status(c, "idle").Faults; len(faults) > 0 {
		t.Errorf("a healthy host has the faults %v", faults)
	}
}

func TestEachTaskFindsTheHostThatHasItsFolder(t *testing.T) {
	c := startCluster(t)
	mkdir(t, c.Path("data"))
	hosts := []string{"a", "b", "c"}
	var disks []string
	for _, host := range hosts {
		disks = append(disks, startWithout(c, host, c.Path("data")))
	}
	var want string
	for i := 1; i <= 60; i++ {
		at := i / 7 % len(hosts)
		mkdir(t, filepath.Join(disks[at], strconv.Itoa(i)))
		want += hosts[at] + "\n"
	}
	if got := c.Must(numbered(60, "run", "-k", "--workdir", "data/{}", "echo $MUSTER_HOST; : {}")...); got != want {
		t.Errorf("the tasks ran on %q", got)
	}
}

func TestAGangAndOutputFilesAvoidAHostThatCannotServeThem(t *testing.T) {
	c := startCluster(t)
	mkdir(t, c.Path("shared/work"))
	hidden := startWithout(c, "bad", c.Path("shared"))
	c.StartExecutor("good", "--cpus", "2")
	if got := c.Must(numbered(2, "run", "--gang", "--workdir", "shared/work", "echo $MUSTER_HOST; : {}")...); got != "good\ngood\n" {
		t.Errorf("the gang ran on %q", got)
	}
	if err := os.WriteFile(filepath.Join(hidden, "work"), nil, 0o666); err != nil { // no folder can be made there
		t.Fatal(err)
	}
	c.Must(numbered(20, "run", "--stdout", "shared/work/{}.txt", "echo")...)
	if got := c.Read("shared/work/20.txt"); got != "20\n" {
		t.Errorf("the last file has %q", got)
	}
}

func TestAHostWithAFullDiskIsSickUntilItHasRoom(t *testing.T) {
	c := startCluster(t)
	disk := c.NewDisk("2m")
	disk.Fill()
	c.Write("input", "hello\n")
	executor := startWithTemp(c, "full", disk.Dir, 2)
	got := c.Run("run", "--transferfile", "{}", "cat", ":::", "input")
	if expectWords(t, got.Stderr, "no space left"); got.Exit != 1 {
		t.Errorf("with no other host: %+v", got)
	}
	c.Must("run", "true", ":::", "needs no disk")

	c.StartExecutor("good", "--cpus", "1")
	occupy(c, "good")
	job := c.Submit("--transferfile", "{}", "cat", ":::", "input")
	expectWords(t, c.AwaitWhy(job, "on host full"), "temporary folder", "no space left")
	expectWords(t, c.Must("executors"), "sick", "no space left")
	harness.Eventually(t, "the executor says so", func() bool { return strings.Contains(executor.Stderr(), "this host is sick") })
	disk.Free()
	c.Must("wait", job)
	if got := status(c, "full"); got.State != "active" || len(got.Faults) > 0 {
		t.Errorf("with room again: %+v", got)
	}
}

func TestAFileThatIsTooLargeForOneDiskGoesToAnother(t *testing.T) {
	c := startCluster(t)
	startWithTemp(c, "small", c.NewDisk("1m").Dir, 1)
	c.StartExecutor("large", "--cpus", "1")
	c.Write("large", strings.Repeat("x", 2<<20))
	if got := c.Must(numbered(4, "run", "--basefile", "large", "echo $MUSTER_HOST; : {}")...); got != strings.Repeat("large\n", 4) {
		t.Errorf("the tasks ran on %q", got)
	}
	c.Must(numbered(4, "run", "--return", "{}.out", "cp "+c.Path("large")+" {}.out")...)
}

func TestAnExecutorMakesItsFoldersAgain(t *testing.T) {
	c := startCluster(t)
	temp := filepath.Join(t.TempDir(), "tmp")
	mkdir(t, temp)
	startWithTemp(c, "a", temp, 1)
	c.Write("large", strings.Repeat("x", 2<<20))
	if got := c.Must(numbered(3, "run", "--basefile", "large", "wc -c <large; rm -r $TMPDIR; : {}")...); got != strings.Repeat("2097152\n", 3) {
		t.Errorf("the tasks printed %q", got)
	}
	if got := c.Must("run", "head -c {} /dev/zero", ":::", "100000"); len(got) != 100000 {
		t.Errorf("a task printed %d bytes", len(got))
	}
	// systemd-tmpfiles skips a folder that it cannot lock.
	c.Must("run", "--basefile", "large", harness.Need(t, "flock")+" -n .. true; test $? = 1 # {}", ":::", "1")
}

func TestTheSignalThatEndsAnExecutorIsNamed(t *testing.T) {
	c := startCluster(t)
	for name, signal := range map[string]syscall.Signal{"SIGHUP": syscall.SIGHUP, "SIGTERM": syscall.SIGTERM, "SIGQUIT": syscall.SIGQUIT, "SIGBUS": syscall.SIGBUS} {
		executor := c.Spawn(c.Program(harness.Need(t, "env"), "--default-signal", "muster", "executor", "--host", name))
		harness.Eventually(t, "the executor joins", func() bool { return status(c, name).State == "active" })
		job := c.Submit("--require", name, "until test -e {}; do sleep .02; done", ":::", name)
		c.AwaitRunning(job, 1)
		executor.Signal(signal)
		harness.Eventually(t, "the driver hears of it", func() bool { return status(c, name).State != "active" })
		c.Write(name, "")
		got := executor.Wait()
		if expectWords(t, got.Stderr, "got "+name); (got.Exit == 0) != (signal == syscall.SIGTERM) {
			t.Errorf("after %s it exits with %d", name, got.Exit)
		}
		harness.Eventually(t, "the driver names "+name, func() bool { return strings.Contains(c.Driver.Stderr(), "after it got "+name) })
	}
}
