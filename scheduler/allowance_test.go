package scheduler

import (
	"fmt"
	"testing"
	"time"
)

func TestAllowancesFollowPoolsPrioritiesUsersAndDemand(t *testing.T) {
	pools := []PoolConfig{{Name: "heavy", Weight: 3, Mode: FAIR}, {Name: "capped", Weight: 1, MaxShare: 2, Mode: FAIR}, {Name: "queue", Weight: 1, Mode: FIFO}}
	for want, sets := range map[string][]TaskSet{
		"map[1:12]":        {{Tasks: 2}},
		"map[1:9 2:3]":     {{Tasks: 99, Pool: "heavy"}, {Tasks: 99}},
		"map[1:2]":         {{Tasks: 99, Pool: "capped"}},
		"map[1:0 2:12]":    {{Tasks: 99}, {Tasks: 99, Priority: 1}},
		"map[1:11 2:12]":   {{Tasks: 2}, {Tasks: 99, Priority: 1, LaunchGap: time.Hour}},
		"map[1:8 2:4]":     {{Tasks: 8, Pool: "queue"}, {Tasks: 99, Pool: "queue"}},
		"map[1:3 2:3 3:6]": {{Tasks: 99, User: "ada"}, {Tasks: 99, User: "ada"}, {Tasks: 99, User: "bo"}},
		"map[1:6 2:11]":    {{Tasks: 1, Group: 1}, {Tasks: 99}},
	} {
		h := newHarness(t, pools...).cluster(3, 4)
		for i, set := range sets {
			set.ID = SetID(i + 1)
			h.submit(set, time.Hour)
		}
		is(t, "the allowances", fmt.Sprint(h.s.Allowances()), want)
	}
}
