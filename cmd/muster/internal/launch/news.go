package launch

import (
	"fmt"
	"maps"
)

// News lets a launcher state what it sees at every step, and passes on only what has changed.
type News struct {
	say func(format string, args ...any)
	// said and saying hold what the last step and this one have to say, by subject.
	said, saying map[string]string
}

// NewNews returns News that speaks through say.
func NewNews(say func(format string, args ...any)) *News {
	return &News{say: say, saying: map[string]string{}}
}

// Tell says something unless it is what was last said on its subject.
func (n *News) Tell(subject, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if n.said[subject] != text && n.saying[subject] != text {
		n.say("%s", text)
	}
	n.saying[subject] = text
}

// Interrupted says why a step was cut short. The subjects that the step did not get to are remembered.
func (n *News) Interrupted(format string, args ...any) {
	reached := n.saying
	n.saying = map[string]string{}
	maps.Copy(n.saying, n.said)
	maps.Copy(n.saying, reached)
	n.Tell("trouble", format, args...)
}

// EndStep forgets the subjects on which the step had nothing to say.
func (n *News) EndStep() { n.said, n.saying = n.saying, map[string]string{} }
