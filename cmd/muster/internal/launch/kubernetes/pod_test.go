package kubernetes

import (
	"strings"
	"testing"

	"github.com/muster/muster/cmd/muster/internal/launch/kubernetes/kubeapi"
)

func TestHowPodsEnd(t *testing.T) {
	for status, want := range map[string]ending{
		"{phase: Pending}": {},
		"{phase: Pending, containerStatuses: [{name: e, state: {waiting: {reason: PodInitializing}}}]}": {},
		"{phase: Running, reason: NodeLost}":                                                                                                  {},
		"{phase: Running, conditions: [{type: DisruptionTarget, status: 'True'}]}":                                                            {},
		"{phase: Pending, containerStatuses: [{name: e, state: {running: {}}}, {name: side, state: {waiting: {reason: ErrImagePull}}}]}":      {},
		"{phase: Running, containerStatuses: [{name: side, state: {running: {}}}, {name: e, state: {terminated: {exitCode: 0}}}]}":            {text: "has ended"},
		"{phase: Failed, reason: DeadlineExceeded}":                                                                                           {text: "activeDeadlineSeconds"},
		"{phase: Failed, conditions: [{type: DisruptionTarget, status: 'True', reason: PreemptionByScheduler}]}":                              {text: "was evicted: PreemptionByScheduler"},
		"{phase: Failed, reason: Evicted, message: Low on memory.}":                                                                           {"Evicted: Low on memory.", true},
		"{phase: Failed, containerStatuses: [{name: e, state: {terminated: {exitCode: 128, reason: StartError, message: \"no\\nmuster\"}}}]}": {"StartError (exit 128): no muster", true},
		"{phase: Pending, initContainerStatuses: [{name: i, state: {waiting: {reason: InvalidImageName}}}]}":                                  {"cannot start: InvalidImageName", true},
		"{phase: Failed, initContainerStatuses: [{name: i, state: {terminated: {exitCode: 3}}}]}":                                             {"in the container i: Error (exit 3)", true},
		"{phase: Succeeded, containerStatuses: [{name: e, state: {terminated: {exitCode: 0, reason: OOMKilled}}}]}":                           {text: "has ended"},
		"{phase: Failed}": {"phase Failed", true},
	} {
		var p pod
		if err := kubeapi.DecodeYAML([]byte("metadata: {annotations: {"+containerAnnotation+": e}}\nstatus: "+status), &p); err != nil {
			t.Fatal(err)
		}
		if got, over := p.ending(); over != (want.text != "") || over && (got.failure != want.failure || !strings.Contains(got.text, want.text)) {
			t.Errorf("%s: got %+v and %v, want %+v", status, got, over, want)
		}
	}
}
