package kubeapi

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/term"
)

const (
	// fileLifetime is how long credentials from files are used before they are read again. Kubernetes
	// replaces a pod's token well before it expires.
	fileLifetime = time.Minute
	// pluginTimeout leaves time for a login in a browser.
	pluginTimeout = 5 * time.Minute
	// pluginExtension names the part of a cluster's entry that is meant for the plugin.
	pluginExtension = "client.authentication.k8s.io/exec"
)

// credentials prove who makes a request.
type credentials struct {
	token       string
	certificate *tls.Certificate
	// expires is zero if they last until the server refuses them.
	expires time.Time
}

// credentials runs the user's plugin only if the kubeconfig has no other way to log in, as kubectl does.
func (t *target) credentials(ctx context.Context) (c credentials, err error) {
	u := &t.user
	c = credentials{token: u.Token, expires: time.Now().Add(fileLifetime)}
	if u.TokenFile != "" {
		token, err := os.ReadFile(u.TokenFile)
		if err != nil && u.Token == "" {
			return c, fmt.Errorf("cannot read the token for Kubernetes: %w", err)
		}
		c.token = cmp.Or(strings.TrimSpace(string(token)), u.Token)
	}
	certificate, certificateErr := dataOrFile(u.CertificateData, u.CertificateFile)
	key, keyErr := dataOrFile(u.KeyData, u.KeyFile)
	if err = cmp.Or(certificateErr, keyErr); err == nil {
		c.certificate, err = keyPair(certificate, key)
	}
	if err != nil {
		return c, fmt.Errorf("the kubeconfig's client certificate: %w", err)
	}
	if u.Exec == nil || c.token != "" || c.certificate != nil || u.Username != "" {
		return c, nil
	}
	if c, err = u.Exec.run(ctx, &t.cluster); err != nil {
		return c, fmt.Errorf("the kubeconfig's credential plugin %s: %w", u.Exec.Command, err)
	}
	return c, nil
}

func dataOrFile(data []byte, file string) ([]byte, error) {
	if len(data) > 0 || file == "" {
		return data, nil
	}
	return os.ReadFile(file)
}

// keyPair is nil if both parts are empty.
func keyPair(certificate, key []byte) (*tls.Certificate, error) {
	if len(certificate)+len(key) == 0 {
		return nil, nil
	}
	pair, err := tls.X509KeyPair(certificate, key)
	return &pair, err
}

// identify says in a request's header who makes it, and for whom.
func (u *user) identify(request *http.Request, token string) {
	header := request.Header
	if token != "" {
		header.Set("Authorization", "Bearer "+token)
	} else if u.Username != "" {
		request.SetBasicAuth(u.Username, u.Password)
	}
	if u.As == "" {
		return
	}
	header.Set("Impersonate-User", u.As)
	header["Impersonate-Group"] = u.AsGroups
	if u.AsUID != "" {
		header.Set("Impersonate-Uid", u.AsUID)
	}
	for key, values := range u.AsExtra {
		header["Impersonate-Extra-"+strings.ReplaceAll(url.QueryEscape(key), "+", "%20")] = values
	}
}

// plugin is a program that prints credentials, such as `aws eks get-token` or gke-gcloud-auth-plugin.
type plugin struct {
	APIVersion, Command          string
	Args                         []string
	Env                          []struct{ Name, Value string }
	InstallHint, InteractiveMode string
	ProvideClusterInfo           bool
}

func (p *plugin) run(ctx context.Context, to *cluster) (credentials, error) {
	interactive := p.InteractiveMode != "Never" && term.IsTerminal(int(os.Stdin.Fd()))
	if p.InteractiveMode == "Always" && !interactive {
		return credentials{}, errors.New("it needs a terminal, and standard input is none")
	}
	info, err := p.info(to, interactive)
	if err != nil {
		return credentials{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, pluginTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, p.Command, p.Args...)
	cmd.Env, cmd.Stderr, cmd.WaitDelay = os.Environ(), os.Stderr, time.Second
	for _, variable := range p.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	cmd.Env = append(cmd.Env, "KUBERNETES_EXEC_INFO="+string(info))
	if interactive {
		cmd.Stdin = os.Stdin
	}
	printed, err := cmd.Output()
	switch {
	case errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist):
		return credentials{}, errors.New(strings.TrimSpace("it is not installed. " + p.InstallHint))
	case err != nil && !errors.Is(err, exec.ErrWaitDelay): // a browser that it started may keep its output open
		return credentials{}, cmp.Or(ctx.Err(), err)
	}
	return p.parse(printed)
}

// info is the ExecCredential object that tells a plugin what is asked of it.
func (p *plugin) info(to *cluster, interactive bool) ([]byte, error) {
	spec := map[string]any{"interactive": interactive}
	if p.ProvideClusterInfo {
		told := struct {
			connection
			Config json.RawMessage `json:"config,omitempty"`
		}{connection: to.connection}
		for _, e := range to.Extensions {
			if e.Name == pluginExtension {
				told.Config = e.Extension
			}
		}
		spec["cluster"] = told
	}
	return json.Marshal(map[string]any{"apiVersion": p.APIVersion, "kind": "ExecCredential", "spec": spec})
}

func (p *plugin) parse(printed []byte) (c credentials, err error) {
	var answer struct {
		APIVersion string
		Status     struct {
			Token, ClientCertificateData, ClientKeyData string
			ExpirationTimestamp                         time.Time
		}
	}
	if json.Unmarshal(printed, &answer) != nil && DecodeYAML(printed, &answer) != nil {
		return c, errors.New("what it printed is not an ExecCredential")
	}
	if answer.APIVersion != p.APIVersion {
		return c, fmt.Errorf("it answered with the apiVersion %q, and the kubeconfig asks for %q", answer.APIVersion, p.APIVersion)
	}
	status := &answer.Status
	c = credentials{token: status.Token, expires: status.ExpirationTimestamp}
	if c.certificate, err = keyPair([]byte(status.ClientCertificateData), []byte(status.ClientKeyData)); c.token == "" && c.certificate == nil {
		return c, errors.New("it printed neither a token nor a certificate")
	}
	return c, err
}
