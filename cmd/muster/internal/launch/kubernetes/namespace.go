package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/cmd/muster/internal/launch/kubernetes/kubeapi"
)

// secretKey is the entry of a Secret that holds the cluster's secret.
const secretKey = "secret"

// namespace holds a launcher's objects in Kubernetes: its pods, and the Secret that they read.
type namespace struct {
	api *kubeapi.Client
	// launcher is the value of launcherLabel, and the start of each pod's name.
	launcher string
	secret   node.Secret
	// secretName is the launcher's own name, unless the user provides the Secret.
	secretName string
	// secretSeen is set once the Secret is known to exist.
	secretSeen bool
}

// pods lists the launcher's pods, the oldest first.
func (n *namespace) pods(ctx context.Context) ([]*pod, error) {
	var list struct{ Items []*pod }
	err := n.api.Call(ctx, http.MethodGet, "pods", url.Values{"labelSelector": {launcherLabel + "=" + n.launcher + "," + idLabel}}, nil, &list)
	pods := slices.DeleteFunc(list.Items, func(p *pod) bool { return p == nil })
	slices.SortFunc(pods, func(a, b *pod) int { return cmp.Compare(a.number(), b.number()) })
	return pods, err
}

// create has the server refuse a field that it does not know, which is probably misspelt. A dry run only checks.
func (n *namespace) create(ctx context.Context, definition object, dryRun bool) (*pod, error) {
	query, created := url.Values{"fieldValidation": {"Strict"}}, new(pod)
	if dryRun {
		query.Set("dryRun", "All")
	}
	return created, n.api.Call(ctx, http.MethodPost, "pods", query, definition, created)
}

// delete spares a later pod of the same name.
func (n *namespace) delete(ctx context.Context, p *pod) error {
	options := object{"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": object{"uid": p.Metadata.UID}}
	err := n.api.Call(ctx, http.MethodDelete, "pods/"+p.name(), nil, options, nil)
	if code := kubeapi.Code(err); code == http.StatusNotFound || code == http.StatusConflict {
		return nil
	}
	return err
}

// warning returns the latest trouble that a pod's node has reported. Some, such as a volume that cannot be
// mounted, is not in the pod's status.
func (n *namespace) warning(ctx context.Context, p *pod) (latest cause, err error) {
	var list struct {
		Items []struct {
			cause
			LastTimestamp string
		}
	}
	err = n.api.Call(ctx, http.MethodGet, "events", url.Values{"fieldSelector": {"type=Warning,reason!=FailedScheduling,involvedObject.uid=" + p.Metadata.UID}}, nil, &list)
	at := ""
	for _, event := range list.Items {
		if event.LastTimestamp >= at {
			latest, at = event.cause, event.LastTimestamp
		}
	}
	return latest, err
}

func (n *namespace) ownsSecret() bool { return n.secretName == n.launcher }

// readSecret checks the Secret, and returns a reference that makes it a pod's owner: whoever deletes it, as
// `helm uninstall` does, deletes the pods too. The reference is nil for a user's Secret that the launcher may not read.
func (n *namespace) readSecret(ctx context.Context) (owner object, err error) {
	var found struct {
		Metadata struct{ UID string }
		Data     map[string][]byte
	}
	err = n.api.Call(ctx, http.MethodGet, "secrets/"+url.PathEscape(n.secretName), nil, nil, &found)
	if kubeapi.Code(err) == http.StatusForbidden && !n.ownsSecret() {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if held, err := node.ParseSecret(string(found.Data[secretKey])); err != nil || held.Text() != n.secret.Text() {
		return nil, fmt.Errorf("the Secret %s does not hold this driver's secret under the key %q", n.secretName, secretKey)
	}
	n.secretSeen = true
	return object{"apiVersion": "v1", "kind": "Secret", "name": n.secretName, "uid": found.Metadata.UID}, nil
}

// provideSecret is readSecret, but first creates the launcher's own Secret if that is missing.
func (n *namespace) provideSecret(ctx context.Context) (owner object, err error) {
	if owner, err = n.readSecret(ctx); kubeapi.Code(err) != http.StatusNotFound || !n.ownsSecret() {
		return owner, err
	}
	err = n.api.Call(ctx, http.MethodPost, "secrets", nil, object{
		"apiVersion": "v1", "kind": "Secret", "immutable": true,
		"metadata": object{"name": n.secretName, "labels": object{launcherLabel: n.launcher}},
		"data":     map[string][]byte{secretKey: []byte(n.secret.Text() + "\n")},
	}, nil)
	if err != nil && kubeapi.Code(err) != http.StatusConflict {
		return nil, err
	}
	return n.readSecret(ctx)
}

// withdrawSecret deletes the Secret if it is the launcher's own.
func (n *namespace) withdrawSecret(ctx context.Context) error {
	if !n.ownsSecret() {
		return nil
	}
	err := n.api.Call(ctx, http.MethodDelete, "secrets/"+n.secretName, nil, nil, nil)
	if code := kubeapi.Code(err); code == http.StatusNotFound || code == http.StatusForbidden && !n.secretSeen {
		return nil
	}
	return err
}
