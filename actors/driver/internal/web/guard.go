package web

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/muster/muster/actors/internal/preauth"
)

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// guard lets through only reads that carry the token and name this server. The connection of
// any other request stays within the bounds of package preauth, and is closed after the answer.
type guard struct {
	token string
	// cookie is named after the port, since browsers share cookies among the ports of a host.
	cookie      string
	names       []string
	certificate *x509.Certificate
	next        http.Handler
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	host := (&url.URL{Host: r.Host}).Hostname()
	known, authorized := g.knows(host), g.authorized(r)
	login := r.URL.Path == "/" && g.matches(r.URL.Query().Get("token"))
	// Each request is judged anew, because a proxy may send those of several people over one connection.
	conn := r.Context().Value(connKey{}).(*preauth.Conn)
	if known && (authorized || login) {
		conn.Authenticated()
	} else {
		conn.Unauthenticated()
		header.Set("Connection", "close") // or its time might run out in the middle of a later request
	}
	switch {
	case r.URL.Path == "/healthz":
		_, _ = io.WriteString(w, "ok\n")
	case !known:
		refuse(w, r, http.StatusForbidden, fmt.Sprintf("this server is not known as %q; use its address, or start it with --http-name", host))
	case login:
		// Lax, because a strict cookie is withheld when the link is followed from another site.
		http.SetCookie(w, &http.Cookie{Name: g.cookie, Value: g.token, Path: "/", HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteLaxMode})
		header.Set("Location", "./")
		w.WriteHeader(http.StatusSeeOther)
	case !authorized:
		header.Set("WWW-Authenticate", `Bearer realm="muster"`)
		if r.URL.Path == "/" && strings.Contains(r.Header.Get("Accept"), "text/html") {
			askForToken(w)
			return
		}
		refuse(w, r, http.StatusUnauthorized, "the token is missing or wrong; open the link that muster printed when it started, or send that link's token as a bearer token")
	default:
		g.next.ServeHTTP(w, r)
	}
}

type connKey struct{}

// withConn is the server's ConnContext. It lets the guard find the connection that a request came on.
func withConn(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return context.WithValue(ctx, connKey{}, conn)
}

// knows keeps out the pages of a foreign site whose name has been pointed at this address.
func (g *guard) knows(host string) bool {
	host = strings.TrimSuffix(host, ".")
	same := func(name string) bool { return strings.EqualFold(name, host) }
	return net.ParseIP(host) != nil || same("localhost") || slices.ContainsFunc(g.names, same) ||
		g.certificate != nil && g.certificate.VerifyHostname(host) == nil
}

func (g *guard) authorized(r *http.Request) bool {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return g.matches(strings.TrimSpace(token))
	}
	return slices.ContainsFunc(r.CookiesNamed(g.cookie), func(c *http.Cookie) bool { return g.matches(c.Value) })
}

func (g *guard) matches(token string) bool {
	return subtle.ConstantTimeCompare([]byte(token), []byte(g.token)) == 1
}
