package build

import "testing"

func TestWhichBuildsDiffer(t *testing.T) {
	for _, c := range []struct {
		a, b   string
		differ bool
	}{
		{"linux/amd64 f1 c1", "darwin/arm64 f2 c1", false},
		{"linux/amd64 f1 c1", "linux/amd64 f2 c1", false},
		{"linux/amd64 f1 c1", "darwin/arm64 f2 c2", true},
		{"linux/amd64 f1 c1", "darwin/arm64 f2 c1+", true},
		{"linux/amd64 f1 c1+", "linux/amd64 f2 c1+", true},
		{"linux/amd64 f1 c1+", "linux/amd64 f1 c1+", false},
		{"linux/amd64 f1 -", "linux/amd64 f2 c1", true},
		{"linux/amd64 f1 -", "darwin/arm64 f2 -", false},
		{"linux/amd64 - -", "linux/amd64 f2 -", false},
		{"linux/amd64 f1 c1", "", false},
		{ID(), ID(), false},
	} {
		if Differ(c.a, c.b) != c.differ || Differ(c.b, c.a) != c.differ {
			t.Errorf("%q and %q differ: want %v", c.a, c.b, c.differ)
		}
	}
}
