package graphfile

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/muster/muster/actors/client"
)

// A profile is the members that tasks tend to share: the stage, the needs and the preferred hosts.
type profile struct {
	stage  string
	prefer []string
	needs  client.JobOptions
	// given names the members that the line had.
	given []string
}

// settingEnd follows each NAME=TEXT in the written form of a profile. No text can hold it.
const settingEnd = "\x00"

// profiles stores each distinct profile once, in its written form, since every task may have another.
type profiles struct {
	options *Options
	written *names
	parsed  map[int32]*profile
	// defaults are the job's options as they were given. waived names those that some task sets to nothing.
	defaults client.JobOptions
	waived   []string

	fewestCores, mostCores int
}

// maxParsed bounds the profiles that are kept in their parsed form.
const maxParsed = 1 << 12

func newProfiles(o *Options) *profiles {
	return &profiles{options: o, written: newNames(0), parsed: map[int32]*profile{}, defaults: *o.Job}
}

// add checks a profile, and returns its number.
func (s *profiles) add(written []byte) (int32, error) {
	number, isNew := s.written.add(written)
	if !isNew {
		return number, nil
	}
	p, err := s.parse(number)
	if err != nil {
		return none, err
	}
	cores := max(cmp.Or(p.needs.CPUs, s.defaults.CPUs), 1)
	s.fewestCores, s.mostCores = min(cmp.Or(s.fewestCores, cores), cores), max(s.mostCores, cores)
	for _, name := range p.given {
		if copyOption[name] != nil && !has(&p.needs, name) && has(&s.defaults, name) && !slices.Contains(s.waived, name) {
			s.waived = append(s.waived, name)
		}
	}
	return number, nil
}

func (s *profiles) parse(number int32) (*profile, error) {
	p := new(profile)
	for setting := range strings.SplitSeq(s.written.text(number), settingEnd) {
		name, text, _ := strings.Cut(setting, "=")
		switch {
		case text == "" && name == "resource":
			p.given = append(p.given, name)
		case text == "":
		case name == "stage":
			p.stage = text
		case name == "prefer" && s.defaults.RequireHosts:
			return nil, errors.New(`--require names the only hosts for all tasks, so "prefer" cannot apply; leave one out`)
		case name == "prefer":
			p.prefer = strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
		case strings.Contains(text, "{"):
			return nil, fmt.Errorf("%q is %q, but a graph has no placeholders", name, text)
		default:
			if err := s.options.Set(&p.needs, name, text); err != nil {
				return nil, fmt.Errorf("%q is %q: %w", name, text, err)
			}
			p.given = append(p.given, name)
		}
	}
	return p, nil
}

// at returns a profile that add has accepted.
func (s *profiles) at(number int32) *profile {
	if p := s.parsed[number]; p != nil {
		return p
	}
	p, _ := s.parse(number) // add has seen any error
	for _, name := range s.waived {
		if !slices.Contains(p.given, name) {
			copyOption[name](&p.needs, &s.defaults)
		}
	}
	if len(s.parsed) == maxParsed {
		clear(s.parsed)
	}
	s.parsed[number] = p
	return p
}

// moveDefaults lets a task do without what the job asks for, as with "gpus": 0 under --gpus 1. The driver
// takes a task's 0 to mean the job's value, so the job gives such an option up and the other tasks get it.
func (s *profiles) moveDefaults() {
	for _, name := range s.waived {
		copyOption[name](s.options.Job, new(client.JobOptions))
	}
}

// copyOption has the options that a task can set to nothing.
var copyOption = map[string]func(to, from *client.JobOptions){
	"gpus":        func(to, from *client.JobOptions) { to.GPUs = from.GPUs },
	"mem":         func(to, from *client.JobOptions) { to.Memory, to.Varying.Memory = from.Memory, from.Varying.Memory },
	"timeout":     func(to, from *client.JobOptions) { to.Timeout, to.Varying.Timeout = from.Timeout, from.Varying.Timeout },
	"retry-delay": func(to, from *client.JobOptions) { to.RetryDelay = from.RetryDelay },
	"resource":    func(to, from *client.JobOptions) { to.Resources = from.Resources },
}

func has(o *client.JobOptions, name string) bool {
	var alone client.JobOptions
	copyOption[name](&alone, o)
	return !reflect.ValueOf(&alone).Elem().IsZero()
}
