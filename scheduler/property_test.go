package scheduler

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

var seeds = flag.Uint64("seeds", 100, "the number of random runs")

func newModel(t *testing.T, seed uint64, grouping bool, seen map[string]int) *model {
	m := &model{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), seen: seen, grouping: grouping,
		executors: map[ExecutorID]*modelExecutor{}, sets: map[SetID]*modelSet{}, attempts: map[AttemptID]*modelAttempt{},
	}
	cfg := DefaultConfig()
	cfg.Seed, cfg.RoundBudget, cfg.Exclusion.Timeout = seed, pick(m, 3, 1000, 1000), 20*time.Second
	m.s = New(cfg)
	return m
}

func (m *model) run() {
	for range 400 {
		for range pick(m, 1, 1, 4) {
			m.randomEvent()
		}
		m.runRounds()
		m.checkAtRest()
		m.advance(pick(m, 0, time.Millisecond, 100*time.Millisecond, 700*time.Millisecond))
		m.checkAtRest()
	}
	m.converge()
}

func TestRandomDriverKeepsEveryRule(t *testing.T) {
	seen := map[string]int{}
	var ran uint64
	for seed := range *seeds * 3 / 2 { // the last third have groups
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			newModel(t, seed, seed >= *seeds, seen).run()
			ran++
		})
	}
	if ran < 100 {
		return
	}
	for _, kind := range []Rule{
		"queued", "copy", "gang rerun", "withdrawn", RuleHorizon, RuleRetryDelay, RuleMaxRunning, RuleLaunchGap, RuleGang, RuleTooLarge,
		RuleShare, RulePriority, RuleDraining, RuleCapability, RuleEndsSoon, RuleExcluded, RuleReserved, RuleSlow,
		RuleBusy, RuleLocality, RuleRequire, RuleRetryElsewhere, RuleMaxShare, RulePreempting,
		"updated", "preempted", "gang preempted", "most urgent",
	} {
		if seen[string(kind)] == 0 {
			t.Errorf("no run reached %q", kind)
		}
	}
}
