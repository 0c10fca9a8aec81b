// Package snakemake runs the commands of docs/snakemake.md with the installed Snakemake.
package snakemake

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func manual(t *testing.T) string {
	text, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "snakemake.md"))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// recipe is the script under a heading of the manual.
func recipe(t *testing.T, heading string) string {
	match := regexp.MustCompile("(?s)## " + heading + "\n.*?```sh\n(.*?)\n```").FindStringSubmatch(manual(t))
	if match == nil {
		t.Fatalf("the manual has no recipe %q", heading)
	}
	return match[1]
}

// prepare starts a cluster, and sets up as the manual says in a folder whose name has a space.
func prepare(t *testing.T, snakefile string) *harness.Cluster {
	t.Parallel()
	harness.Need(t, "snakemake")
	c := harness.StartCluster(t)
	c.StartExecutor("h1", "--cpus", "4", "--mem", "8G", "--gpu-ids", "0", "--resource", "licence=1")
	c.Write("my work/Snakefile", snakefile)
	c.Dir = c.Path("my work")
	c.Env = append(c.Env, "CI=true") // Snakemake then asks about its jobs every second, not every ten
	if got := c.Script(recipe(t, "Set up once")); got.Exit != 0 {
		t.Fatalf("%+v", got)
	}
	return c
}

// start runs a command as a terminal would: in a process group of its own, with Ctrl-C in force.
func start(t *testing.T, c *harness.Cluster, line string) *harness.Process {
	command := c.Program(harness.Need(t, "bash"), "-c", `PATH=~/.local/bin:$PATH; exec env --default-signal=INT `+line)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return c.Spawn(command)
}

func jobsByName(t *testing.T, c *harness.Cluster) map[string]client.JobStatus {
	jobs, err := c.Client().Jobs(t.Context(), 0, 0)
	if err != nil {
		t.Fatal(err)
	}
	byName := map[string]client.JobStatus{}
	for _, job := range jobs {
		byName[job.Name] = job
	}
	return byName
}

func TestAWorkflowRunsWithItsResources(t *testing.T) {
	c := prepare(t, `
rule join:
    input: "upper.txt"
    output: "all.txt"
    shell: "(cat {input}; echo $GREETING) > {output}"

rule upper:
    output: "upper.txt"
    threads: 2
    resources: mem_mb=2000, runtime=90, gpu=1, licence=1
    shell: "echo gpu $CUDA_VISIBLE_DEVICES | tr a-z A-Z > {output}"
`)
	c.Env = append(c.Env, "GREETING=hello")
	line := recipe(t, "Run a workflow")
	for _, row := range regexp.MustCompile("(?m)^\\|.*\\| `([-$].*)` \\| `(.*)` \\|$").FindAllStringSubmatch(manual(t), -1) {
		if !strings.Contains(line, row[1]) {
			line = strings.NewReplacer("--env all", row[1]+" --env all", "--default-resources", "--default-resources "+row[2]).Replace(line)
		}
	}
	if got := start(t, c, line).Wait(); got.Exit != 0 || c.Read("all.txt") != "GPU 0\nhello\n" {
		t.Fatalf("all.txt holds %q after %+v", c.Read("all.txt"), got)
	}
	jobs := jobsByName(t, c)
	if upper := jobs["upper"]; upper.Needs.CPUs != 2 || upper.Needs.Memory != 2000<<20 || upper.Needs.Resources["licence"] != 1 || upper.Limits.TimeoutSeconds != 5400 {
		t.Errorf("the rule upper had %+v and %+v", upper.Needs, upper.Limits)
	}
	if join := jobs["join"]; join.Needs.CPUs != 1 || join.Needs.Memory != 1000<<20 || join.Needs.GPUs != 0 {
		t.Errorf("the rule join had %+v", join.Needs)
	}
}

func TestAFailureEndsTheWorkflow(t *testing.T) {
	c := prepare(t, `
rule later:
    input: "bad.txt"
    output: "later.txt"
    shell: "touch {output}"

rule bad:
    output: "bad.txt"
    shell: "echo half > {output}; echo $((6 * 7)) went wrong >&2; exit 3"
`)
	got := start(t, c, recipe(t, "Run a workflow")).Wait()
	id := regexp.MustCompile(`cluster_jobid: (\d+)`).FindStringSubmatch(got.Stderr)
	if got.Exit == 0 || id == nil || c.Read("bad.txt") != "" || len(jobsByName(t, c)) != 1 {
		t.Fatalf("%+v", got)
	}
	if logs := c.Run("logs", id[1]); !strings.Contains(logs.Stdout+logs.Stderr, "42 went wrong") {
		t.Errorf("logs: %+v", logs)
	}
}

func TestCtrlCCancelsTheJobs(t *testing.T) {
	c := prepare(t, `
rule slow:
    input: "quick.txt"
    output: "slow.txt"
    shell: "echo $$ > pid; exec sleep 600"

rule quick:
    output: "quick.txt"
    shell: "touch {output}"
`)
	snakemake := start(t, c, recipe(t, "Run a workflow"))
	harness.Eventually(t, "the slow rule runs", func() bool { return strings.HasSuffix(c.Read("pid"), "\n") || snakemake.Ended() })
	pid, err := strconv.Atoi(strings.TrimSpace(c.Read("pid")))
	if err == nil {
		err = syscall.Kill(-snakemake.Cmd.Process.Pid, syscall.SIGINT)
	}
	if err != nil {
		t.Fatal(err)
	}
	if got := snakemake.Wait(); got.Exit == 0 {
		t.Errorf("%+v", got)
	}
	harness.Eventually(t, "the slow job is cancelled", func() bool { return jobsByName(t, c)["slow"].State == client.Cancelled })
	if quick := jobsByName(t, c)["quick"]; quick.State != client.Succeeded {
		t.Errorf("the job that had ended is now %s", quick.State)
	}
	harness.Eventually(t, "the rule's process has ended", func() bool {
		state, err := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(pid)).Output()
		return err != nil || strings.HasPrefix(string(state), "Z")
	})
}

func TestStatusHasAWordForEveryJob(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	says := func(job, want string) {
		t.Helper()
		if got := c.Must("status", "--snakemake", job); got != want+"\n" {
			t.Errorf("job %s: %q, want %s", job, got, want)
		}
	}
	job := c.Submit("--once", "true")
	says(job, "running")
	c.Must("cancel", job)
	says(job, "failed")
	says("99", "failed")
	if got := c.Run("status", "--snakemake"); got.Exit != 255 {
		t.Errorf("with no job: %+v", got)
	}
	c.Driver.Kill()
	says(job, "running")
}
