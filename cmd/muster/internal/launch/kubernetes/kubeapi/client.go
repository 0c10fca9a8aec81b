// Package kubeapi makes calls to one namespace of a Kubernetes API server, and finds that server and logs in
// as kubectl does.
//
// It stands in for client-go, whose kubeconfig loader alone adds 10 MB to the binary and a quarter to the
// instructions with which every command starts.
package kubeapi

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	requestTimeout = 30 * time.Second
	// longestRefusal bounds what is read of an answer that is an error.
	longestRefusal = 64 << 10
)

// Client is not safe for concurrent use.
type Client struct {
	Server, Namespace string

	target target
	base   *url.URL
	// transport is nil before the first call, and after the server has refused the credentials.
	transport   *http.Transport
	credentials credentials
	prototype   *http.Transport
}

// Error is an API server's refusal, in its own words.
type Error struct {
	// Code is the HTTP status.
	Code int
	// Reason is one word, such as AlreadyExists.
	Reason, Message string
}

func (e *Error) Error() string { return e.Message }

// Code is the HTTP status of a refusal, or 0 for any other error.
func Code(err error) int {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Code
	}
	return 0
}

// Reason is that of a refusal, or empty for any other error.
func Reason(err error) string {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Reason
	}
	return ""
}

// New reads the user's configuration. It does not call the server.
func New(o Options) (*Client, error) {
	t, err := findTarget(o)
	if err != nil {
		return nil, err
	}
	c := &Client{Server: t.cluster.Server, Namespace: cmp.Or(o.Namespace, t.namespace, "default"), target: t}
	if !strings.Contains(c.Server, "://") {
		c.Server = "https://" + c.Server
	}
	if c.base, err = url.Parse(c.Server); err != nil {
		return nil, fmt.Errorf("the kubeconfig's server: %w", err)
	}
	if c.base.Scheme != "https" { // as with `kubectl proxy`; credentials must not travel in the clear
		c.target.user = user{}
	}
	c.prototype, err = c.target.cluster.newTransport()
	return c, err
}

// newTransport speaks HTTP/1.1, where a call that times out takes its dead connection with it.
func (c *cluster) newTransport() (t *http.Transport, err error) {
	config := &tls.Config{ServerName: c.TLSServerName, InsecureSkipVerify: c.Insecure}
	if c.AuthorityData, err = dataOrFile(c.AuthorityData, c.AuthorityFile); err != nil {
		return nil, fmt.Errorf("cannot read the cluster's certificate authority: %w", err)
	}
	if len(c.AuthorityData) > 0 {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(c.AuthorityData) {
			return nil, errors.New("the cluster's certificate authority is not a certificate in PEM")
		}
	}
	t = &http.Transport{TLSClientConfig: config, Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute}
	if c.ProxyURL != "" {
		proxy, err := url.Parse(c.ProxyURL)
		if err != nil {
			return nil, errors.New("the kubeconfig's proxy-url is not a URL")
		}
		t.Proxy = http.ProxyURL(proxy)
	}
	return t, nil
}

// Call sends body, unless it is nil, to a path within the namespace, such as "pods". It decodes the answer into
// reply, unless that is nil.
func (c *Client) Call(ctx context.Context, method, path string, query url.Values, body, reply any) (err error) {
	address := c.base.JoinPath("api/v1/namespaces", url.PathEscape(c.Namespace), path)
	address.RawQuery = query.Encode()
	var content []byte
	if body != nil {
		if content, err = json.Marshal(body); err != nil {
			return err
		}
	}
	for {
		renewed, err := c.logIn(ctx)
		if err != nil {
			return err
		}
		if err = c.send(ctx, method, address.String(), content, reply); Code(err) != http.StatusUnauthorized {
			return err
		}
		// Credentials may be revoked or replaced before they were due to expire.
		if c.logOut(); renewed {
			return fmt.Errorf("%s does not accept the credentials: %w", c.Server, err)
		}
	}
}

// logIn gets credentials if there are none or they have expired. A certificate belongs to a connection, so
// new credentials get new connections.
func (c *Client) logIn(ctx context.Context) (renewed bool, err error) {
	if expires := c.credentials.expires; c.transport != nil && (expires.IsZero() || time.Now().Before(expires)) {
		return false, nil
	}
	c.logOut()
	if c.credentials, err = c.target.credentials(ctx); err != nil {
		return false, err
	}
	c.transport = c.prototype.Clone()
	if certificate := c.credentials.certificate; certificate != nil {
		c.transport.TLSClientConfig.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil }
	}
	return true, nil
}

func (c *Client) logOut() {
	if c.transport != nil {
		c.transport.CloseIdleConnections()
		c.transport = nil
	}
}

// send follows no redirect, which would show the credentials to another server.
func (c *Client) send(ctx context.Context, method, address string, content []byte, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(content))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Accept": {"application/json"}, "Content-Type": {"application/json"}, "User-Agent": {"muster"}}
	c.target.user.identify(request, c.credentials.token)
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("cannot reach Kubernetes at %s: %w", c.Server, err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		var status struct{ Reason, Message string }
		_ = json.NewDecoder(io.LimitReader(response.Body, longestRefusal)).Decode(&status) // a proxy's page is not JSON
		return &Error{Code: response.StatusCode, Reason: status.Reason, Message: cmp.Or(status.Message, c.Server+" answered "+response.Status)}
	}
	answer, err := io.ReadAll(response.Body)
	if err == nil && reply != nil {
		err = json.Unmarshal(answer, reply)
	}
	if err != nil {
		return fmt.Errorf("cannot read the answer of Kubernetes at %s: %w", c.Server, err)
	}
	return nil
}
