package kubeapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// serviceAccountDir is where Kubernetes puts a pod's credentials.
const serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// Options choose a cluster as kubectl's flags of the same names do. All may be empty.
type Options struct{ Kubeconfig, Context, Namespace string }

// target is an API server, with whom to be there and in which namespace.
type target struct {
	cluster   cluster
	user      user
	namespace string
}

type kubeconfig struct {
	CurrentContext string `json:"current-context"`
	Clusters       []struct {
		Name    string
		Cluster cluster
	}
	Users []struct {
		Name string
		User user
	}
	Contexts []struct {
		Name    string
		Context kubeContext
	}
}

type kubeContext struct{ Cluster, User, Namespace string }

// connection is the part of a cluster's entry that a credential plugin may ask to be told.
type connection struct {
	Server        string `json:"server"`
	TLSServerName string `json:"tls-server-name,omitempty"`
	Insecure      bool   `json:"insecure-skip-tls-verify,omitempty"`
	AuthorityData []byte `json:"certificate-authority-data,omitempty"`
	ProxyURL      string `json:"proxy-url,omitempty"`
}

type cluster struct {
	connection
	AuthorityFile string `json:"certificate-authority"`
	Extensions    []struct {
		Name      string
		Extension json.RawMessage
	}
}

type user struct {
	CertificateFile    string `json:"client-certificate"`
	CertificateData    []byte `json:"client-certificate-data"`
	KeyFile            string `json:"client-key"`
	KeyData            []byte `json:"client-key-data"`
	Token, TokenFile   string
	Username, Password string
	Exec               *plugin
	AuthProvider       *struct{ Name string } `json:"auth-provider"`
	// These make requests in another user's name.
	As       string
	AsUID    string              `json:"as-uid"`
	AsGroups []string            `json:"as-groups"`
	AsExtra  map[string][]string `json:"as-user-extra"`
}

// catalog is several kubeconfig files merged. The first to define a name wins.
type catalog struct {
	current  string
	clusters map[string]cluster
	users    map[string]user
	contexts map[string]kubeContext
}

func newCatalog() *catalog {
	return &catalog{clusters: map[string]cluster{}, users: map[string]user{}, contexts: map[string]kubeContext{}}
}

// findTarget looks where kubectl does: in the named file, else those of KUBECONFIG, else ~/.kube/config,
// and if these choose no context, at the pod that this process runs in.
func findTarget(o Options) (target, error) {
	files := filepath.SplitList(os.Getenv("KUBECONFIG"))
	if o.Kubeconfig != "" {
		files = []string{o.Kubeconfig}
	} else if home, err := os.UserHomeDir(); len(files) == 0 && err == nil {
		files = []string{filepath.Join(home, ".kube", "config")}
	}
	all := newCatalog()
	for _, file := range files {
		text, err := os.ReadFile(file)
		if errors.Is(err, fs.ErrNotExist) && o.Kubeconfig == "" {
			continue
		} else if err != nil {
			return target{}, fmt.Errorf("cannot read the kubeconfig: %w", err)
		}
		dir, err := filepath.Abs(filepath.Dir(file))
		if err = cmp.Or(err, all.add(text, dir)); err != nil {
			return target{}, fmt.Errorf("the kubeconfig %s: %w", file, err)
		}
	}
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	switch name := cmp.Or(o.Context, all.current); {
	case name != "" || len(all.contexts) > 0:
		return all.choose(name)
	case host != "" && port != "" && o.Kubeconfig == "":
		return inCluster(net.JoinHostPort(host, port))
	}
	return target{}, fmt.Errorf("found no Kubernetes cluster in %s; give --kubeconfig or set KUBECONFIG", cmp.Or(strings.Join(files, ", "), "~/.kube/config"))
}

// add merges a file, whose relative paths start from its own folder.
func (c *catalog) add(text []byte, dir string) error {
	var file kubeconfig
	if err := DecodeYAML(text, &file); err != nil {
		return err
	}
	anchor := func(paths ...*string) {
		for _, path := range paths {
			if *path != "" && !filepath.IsAbs(*path) {
				*path = filepath.Join(dir, *path)
			}
		}
	}
	c.current = cmp.Or(c.current, file.CurrentContext)
	for _, entry := range file.Clusters {
		anchor(&entry.Cluster.AuthorityFile)
		addNew(c.clusters, entry.Name, entry.Cluster)
	}
	for _, entry := range file.Users {
		u := entry.User
		anchor(&u.CertificateFile, &u.KeyFile, &u.TokenFile)
		if u.Exec != nil && strings.Contains(u.Exec.Command, "/") { // a bare name is looked for on the PATH
			anchor(&u.Exec.Command)
		}
		addNew(c.users, entry.Name, u)
	}
	for _, entry := range file.Contexts {
		addNew(c.contexts, entry.Name, entry.Context)
	}
	return nil
}

func addNew[V any](to map[string]V, name string, value V) {
	if _, taken := to[name]; !taken {
		to[name] = value
	}
}

func (c *catalog) choose(name string) (target, error) {
	chosen, found := c.contexts[name]
	if known := cmp.Or(strings.Join(slices.Sorted(maps.Keys(c.contexts)), ", "), "none"); name == "" {
		return target{}, fmt.Errorf("the kubeconfig has no current context; give --context one of: %s", known)
	} else if !found {
		return target{}, fmt.Errorf("the kubeconfig has no context %q; it has: %s", name, known)
	}
	t := target{cluster: c.clusters[chosen.Cluster], namespace: chosen.Namespace}
	if t.cluster.Server == "" {
		return t, fmt.Errorf("the kubeconfig has no server for the cluster %q of the context %q", chosen.Cluster, name)
	}
	if t.user, found = c.users[chosen.User]; !found && chosen.User != "" {
		return t, fmt.Errorf("the kubeconfig lacks the user %q of the context %q", chosen.User, name)
	}
	if provider := t.user.AuthProvider; provider != nil {
		return t, fmt.Errorf("the user %q logs in with the auth-provider %q, which muster does not support; use an exec plugin, such as kubelogin", chosen.User, provider.Name)
	}
	return t, nil
}

func inCluster(address string) (target, error) {
	namespace, err := os.ReadFile(filepath.Join(serviceAccountDir, "namespace"))
	if err != nil {
		return target{}, fmt.Errorf("this pod has no credentials for Kubernetes (%w); set automountServiceAccountToken, or give --kubeconfig", err)
	}
	return target{
		cluster:   cluster{connection: connection{Server: "https://" + address}, AuthorityFile: filepath.Join(serviceAccountDir, "ca.crt")},
		user:      user{TokenFile: filepath.Join(serviceAccountDir, "token")},
		namespace: strings.TrimSpace(string(namespace)),
	}, nil
}
