package scheduler

import (
	"math"
	"slices"
	"time"
)

// The model is that an attempt takes its set's typical length, times its
// executor's slowness, times the penalty of its locality, times noise. In
// logarithms that is a sum, and each term is a running mean of what the others
// leave unexplained.
const (
	// memory is about how many recent attempts a running mean reflects.
	memory      = 32
	sampleOneIn = 4
	// Shorter attempts measure the start-up and the machine's jitter, not its speed.
	shortestMeasured = 20 * time.Millisecond
	// An executor is slow when it is surely this much slower than the median.
	slowFactor = 1.5
	// standardErrors is the margin that "surely" stands for.
	standardErrors = 2
	// Until attempts have measured it, leaving the host is taken to cost half a
	// task, and leaving the rack a whole one.
	assumedRackPenalty, assumedAnyPenalty = 1.5, 2.0
)

// runningMean is a plain mean at first, and then forgets.
type runningMean struct {
	mean    float64
	samples int
}

func (r *runningMean) add(x float64) {
	r.samples++
	if r.samples < memory {
		r.mean += (x - r.mean) / float64(r.samples)
	} else {
		r.mean += (x - r.mean) / memory
	}
}

// taskLengths is what a set's finished attempts have shown.
type taskLengths struct {
	// short is the mean run time in nanoseconds, with long ones capped. It sizes queues.
	short runningMean
	// log is the mean logarithm of the run time in seconds, as it would be on a
	// preferred host of typical speed.
	log runningMean
	// avoidingSince is when the set began to refuse slow executors and got no other.
	avoidingSince time.Duration
}

type executorSpeed struct {
	slow        bool
	results     uint8 // wraps
	logSlowness runningMean
	slowness    float64 // against the median executor; 0 until it is known
}

type speedModel struct {
	logPenalty [Any + 1]runningMean
	noise      runningMean // the variance of one observation
	// firstRate is 1 over the seconds of sets' first results. It gives the guess for a
	// new set, and leans short because a needless wait hurts a short task most.
	firstRate runningMean
	logGuess  float64
	// turnover is the time for which an attempt holds its cores, in nanoseconds.
	turnover  runningMean
	logMedian float64 // of the executors' slowness
	stale     bool
}

func newSpeedModel() speedModel {
	var model speedModel
	model.logPenalty[RackLocal].add(math.Log(assumedRackPenalty))
	model.logPenalty[Any].add(math.Log(assumedAnyPenalty))
	return model
}

func (model *speedModel) penalty(l TaskLocality) float64 {
	return max(1, math.Exp(model.logPenalty[l].mean))
}

// measure learns from a task's first success. One that was skipped, and so never ran, only sizes queues.
func (m *TaskSetManager) measure(a *attempt, runTime time.Duration, ran bool) {
	s := m.s
	if m.spec.Speculate && ran {
		m.stragglers.record(runTime, s.policy.recentMedian)
	}
	if s.policy.pipeline {
		m.lengths.short.add(float64(min(runTime, 4*(s.cfg.QueuedWork+2*s.cluster.longestRoundTrip))))
	}
	if !s.policy.avoidSlowHosts || !ran {
		return
	}
	model, set, host := &s.speeds, &m.lengths.log, &a.on.speed.logSlowness
	penalty := &model.logPenalty[a.locality]
	model.turnover.add(float64(runTime))
	// Once both are well measured, a sample of the attempts keeps them so.
	if a.on.speed.results++; min(set.samples, host.samples) >= memory && a.on.speed.results%sampleOneIn != 0 {
		return
	}
	if runTime < shortestMeasured {
		if set.samples == 0 || set.mean > logShortestMeasured {
			set.add(logShortestMeasured)
		}
		return
	}
	length := math.Log(float64(runTime)/float64(time.Second)) - host.mean - penalty.mean
	if set.samples == 0 {
		model.firstRate.add(math.Exp(-length))
		model.logGuess = -math.Log(model.firstRate.mean)
	} else {
		residual := length - set.mean
		model.noise.add(residual * residual)
		if a.locality >= RackLocal && host.samples > 0 {
			penalty.add(penalty.mean + residual)
		} else {
			host.add(host.mean + residual)
			model.stale = true
		}
	}
	set.add(length)
}

var logShortestMeasured = math.Log(shortestMeasured.Seconds())

// expectedLength guesses how long a task of the set takes where it prefers to run.
func (m *TaskSetManager) expectedLength() (length time.Duration, known bool) {
	model, log := &m.s.speeds, m.lengths.log.mean
	switch {
	case m.lengths.log.samples > 0:
	case m.spec.Estimate > 0:
		return m.spec.Estimate, true
	case model.firstRate.samples > 0:
		log = model.logGuess
	default:
		return 0, false
	}
	return time.Duration(math.Exp(log+model.logMedian) * float64(time.Second)), true
}

// classifySpeeds compares each measured executor with the median.
func (s *TaskScheduler) classifySpeeds() {
	model := &s.speeds
	if !model.stale {
		return
	}
	model.stale = false
	var logs []float64
	for _, o := range s.cluster.offers {
		if speed := &o.owner.speed; speed.logSlowness.samples > 0 {
			logs = append(logs, speed.logSlowness.mean)
		}
	}
	if len(logs) == 0 {
		return
	}
	slices.Sort(logs)
	model.logMedian = logs[(len(logs)-1)/2]
	for _, o := range s.cluster.offers {
		speed := &o.owner.speed
		if speed.logSlowness.samples == 0 {
			continue
		}
		excess := speed.logSlowness.mean - model.logMedian
		margin := standardErrors * math.Sqrt(model.noise.mean/float64(min(speed.logSlowness.samples, memory)))
		speed.slowness = math.Exp(excess)
		if slow := excess-margin > math.Log(slowFactor); slow != speed.slow {
			s.cluster.count(o.owner, -1)
			speed.slow = slow
			s.cluster.count(o.owner, 1)
			s.clusterChanged()
		}
	}
}

// avoidsSlow says whether the set would end sooner without a slow executor. It
// waits for a faster one no longer than a task would lose on this one.
func (m *TaskSetManager) avoidsSlow(now time.Duration, e *executor) bool {
	until := m.avoidsSlowUntil(now, e)
	if now < until {
		m.s.reconsiderBy(now, until)
	}
	return now < until
}

// avoidsSlowUntil returns when that wait ends, or 0 if there is none.
func (m *TaskSetManager) avoidsSlowUntil(now time.Duration, e *executor) time.Duration {
	if m.spec.Gang || m.spec.LocalityWait > 0 || !m.hasChoice(fastOnes) {
		return 0
	}
	lost := e.speed.slowness - 1 // in task lengths
	width := max(len(m.attempts)-m.vacated, m.usable().byClass[fastOnes]/max(len(m.s.contenders.sets), 1), 1)
	if float64(m.waiting) > lost*float64(width) {
		return 0
	}
	length, _ := m.expectedLength()
	m.lengths.avoidingSince = min(m.lengths.avoidingSince, now)
	return after(m.lengths.avoidingSince, time.Duration(min(lost*float64(length), float64(never/2))))
}
