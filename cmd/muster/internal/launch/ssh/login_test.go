package ssh

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestLoginsAreReadAsParallelWritesThem(t *testing.T) {
	for list, want := range map[string][]Login{
		"a, b\nc,a":                         {{Host: "a"}, {Host: "b"}, {Host: "c"}},
		"4/me@a:2222":                       {{CPUs: 4, User: "me", Host: "a", Port: "2222"}},
		":,2/:":                             {{Host: ":"}, {CPUs: 2, Host: ":"}},
		"@web+db/8/a":                       {{CPUs: 8, Host: "a"}},
		"2//usr/bin/myssh -i a/b me@corp@a": {{CPUs: 2, Command: "/usr/bin/myssh -i a/b", User: "me@corp", Host: "a"}},
		`ssh -J x\,y a,ssh -J x,,y b`:       {{Command: "ssh -J x,y", Host: "a"}, {Command: "ssh -J x,y", Host: "b"}},
		"2001:db8::1,[2001:db8::2]:22":      {{Host: "2001:db8::1"}, {Host: "2001:db8::2", Port: "22"}},
		"n[09-10,7].x":                      {{Host: "n09.x"}, {Host: "n10.x"}, {Host: "n7.x"}},
		"r[1-2]n[1]":                        {{Host: "r1n1"}, {Host: "r2n1"}},
	} {
		if got, err := ReadLogins([]string{list}, nil, nil); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %+v, %v", list, got, err)
		}
	}
}

func TestFilesOfHostsAreReadHoweverTheyWereSaved(t *testing.T) {
	want := []Login{{Host: "a"}, {CPUs: 2, Host: "b"}}
	for _, text := range []string{
		"a\n2/b", "\ufeffa\r\n\r\n2/b\r\n", "a\r2/b\r", "# hosts\n  a\t# the first, by far\n2/b ,\n", "\xff\xfea\x00\n\x002\x00/\x00b\x00",
	} {
		if got, err := ReadLogins([]string{"-"}, nil, strings.NewReader(text)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	home := t.TempDir()
	t.Setenv("PARALLEL_HOME", home)
	if err := os.WriteFile(filepath.Join(home, "sshloginfile"), []byte("a\n2/b\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := ReadLogins([]string{".."}, []string{"sshloginfile"}, nil); err != nil || !slices.Equal(got, want) {
		t.Errorf("the file that GNU parallel keeps: got %+v, %v", got, err)
	}
}

func TestBadLoginsAreRefusedWithTheCause(t *testing.T) {
	for list, cause := range map[string]string{
		"": "no host", "0/a": "cores", "99999999999999999999/a": "cores", "a:0": "port", "a:ssh": "port", "me@": "write [", "4/": "write [",
		"-oProxyCommand=x": "write [", "a/b": "write [", "a\x1b": "write [", "@web": "groups", "me:word@a": "password",
		"n[2-1]": "range", "n[a]": "range", "n[1": "range", "n[1,2": "range", "n]": "write [", "n[1-4000000000]": "more than", "[1-999][1-999][1-999]": "more than",
	} {
		if _, err := ReadLogins([]string{list}, nil, nil); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: want an error about %q, got %v", list, cause, err)
		}
	}
	if _, err := ReadLogins([]string{"me:word@a"}, nil, nil); strings.Contains(err.Error(), ":word") {
		t.Errorf("the password is shown: %v", err)
	}
	if _, err := ReadLogins(nil, []string{"-"}, strings.NewReader("a\n\nb:x\n")); err == nil || !strings.Contains(err.Error(), "line 3") {
		t.Errorf("want the line named, got %v", err)
	}
}

func TestTheBinaryIsCopiedOnlyWhereThisVersionIsMissing(t *testing.T) {
	for _, c := range []struct{ answer, version, want string }{
		{"Linux x86_64||", "v1.2.0", "copy"},
		{"Linux x86_64||muster v1.2.0-rc1 linux/amd64", "v1.2.0", "copy"},
		{"Linux x86_64|cached|muster v1.1.0 linux/amd64", "v1.2.0", "cached"},
		{"Linux x86_64||muster v1.2.0 linux/amd64", "v1.2.0", "installed"},
		{"Linux x86_64||muster (devel) linux/amd64", "(devel)", "copy"},
		{"Darwin arm64||muster v1.2.0 darwin/arm64", "v1.2.0", "installed"},
		{"Linux aarch64|cached|muster v1.1.0 linux/arm64", "v1.2.0", ""}, // the home is shared with another platform
	} {
		if got, err := choosePlan(c.answer, c.version, "linux/amd64"); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}
