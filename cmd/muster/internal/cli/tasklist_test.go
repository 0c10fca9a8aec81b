package cli

import (
	"slices"
	"strings"
	"testing"
)

func TestTaskLists(t *testing.T) {
	for text, want := range map[string]string{
		"5": "5", "5,20-90": "5,20-90", " 5 , 20 - 90, ": "5,20-90", "3\r\n1\n": "3,1", "7-7": "7", "20\u201390": "20-90", "007": "7",
	} {
		var list taskList
		if err := list.Set(text); err != nil || list.String() != want {
			t.Errorf("%q is read as %q (%v), want %q", text, list.String(), err, want)
		}
	}
	for text, want := range map[string]string{
		"": "names no task", ",": "names no task", "0": "from 1", "0-4": "from 1", "9-3": "write 3-9", "5-": `"5-" is no task`,
		"-5": `"-5" is no task`, "1-2-3": "is no task", "1,x": `"x" is no task`, "1.5": "is no task", "99999999999999999999": "is no task",
	} {
		if err := new(taskList).Set(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives the error %v, want one with %q", text, err, want)
		}
	}
}

func FuzzTaskList(f *testing.F) {
	f.Add("5,20-90")
	f.Add(" 1 - 2\n3")
	f.Fuzz(func(t *testing.T, text string) {
		var list, again taskList
		if list.Set(text) != nil {
			return
		}
		for _, r := range list {
			if r.First == 0 || r.Last < r.First {
				t.Fatalf("%q has the range %v", text, r)
			}
		}
		if err := again.Set(list.String()); err != nil || !slices.Equal(list, again) {
			t.Fatalf("%q is %v, but written out and read again it is %v (%v)", text, list, again, err)
		}
	})
}
