package store

import "math"

// kindUsage is the only kind of record in the usage file.
const kindUsage kind = 1

// A UsageRecord is what the attempts of a removed job have held, or the sum of many such jobs.
type UsageRecord struct {
	// Job is 0 in a sum. With Submitted, it tells the job from any other that has had its id.
	Job       uint64
	Submitted int64
	Name      string
	Periods   []UsagePeriod
}

// An Account is who is charged for an attempt.
type Account struct{ User, Pool string }

// Held is amounts of a cluster's room. Memory is in GiB.
type Held struct{ Cores, GPUs, Memory float64 }

// A UsagePeriod is what an account has held between two times, which are Unix nanoseconds.
type UsagePeriod struct {
	Account
	From, To int64
	// Seconds is each amount times the seconds for which it was held.
	Seconds Held
}

func (b *batch) addUsage(r *UsageRecord) {
	b.begin(kindUsage)
	b.number(r.Job)
	b.number(uint64(r.Submitted))
	b.text(r.Name)
	for i, p := range r.Periods {
		newAccount := i == 0 || p.Account != r.Periods[i-1].Account
		b.number(flagIf(newAccount, 1))
		if newAccount {
			b.text(p.User)
			b.text(p.Pool)
		}
		b.number(uint64(p.From))
		b.number(uint64(p.To - p.From))
		for _, amount := range []float64{p.Seconds.Cores, p.Seconds.GPUs, p.Seconds.Memory} {
			b.number(math.Float64bits(amount))
		}
	}
	b.finish()
}

func decodeUsage(payload []byte) (UsageRecord, error) {
	f := fields{rest: payload}
	amount := func() float64 {
		value := math.Float64frombits(f.number())
		if !(value >= 0) || math.IsInf(value, 0) {
			f.fail()
		}
		return value
	}
	r := UsageRecord{Job: f.number(), Submitted: int64(f.number()), Name: string(f.bytes())}
	for p := (UsagePeriod{}); len(f.rest) > 0; r.Periods = append(r.Periods, p) {
		if f.number() != 0 {
			p.Account = Account{User: string(f.bytes()), Pool: string(f.bytes())}
		}
		p.From = int64(f.number())
		p.To = p.From + int64(f.number())
		p.Seconds = Held{Cores: amount(), GPUs: amount(), Memory: amount()}
		if p.From < 0 || p.To <= p.From {
			f.fail()
		}
	}
	return r, f.err
}
