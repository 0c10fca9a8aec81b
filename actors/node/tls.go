package node

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"

	"google.golang.org/grpc/credentials"

	"github.com/muster/muster/actors/internal/preauth"
	"github.com/muster/muster/actors/internal/rpc"
)

// role is what a certificate says that its holder is. It catches a mistaken address and is no
// access control, since the secret can make a certificate for any role.
type role string

const (
	driverRole   role = "muster driver"
	executorRole role = "muster executor"
	clientRole   role = "muster client"
)

var errNotExecutor = errors.New("the peer is not a muster executor")

// identity proves and checks knowledge of the secret. Everyone derives the same key from it and
// accepts only that key, so neither host names nor clocks play a part.
type identity struct {
	own         role
	public      ed25519.PublicKey
	certificate tls.Certificate
}

func newIdentity(secret Secret, own role) (*identity, error) {
	if secret.text == nil {
		return nil, errors.New("no secret was given; " + whereIsSecret)
	}
	key := ed25519.NewKeyFromSeed(secret.derive("tls"))
	public := key.Public().(ed25519.PublicKey)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: string(own)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	if err != nil {
		return nil, fmt.Errorf("make a certificate: %w", err)
	}
	return &identity{own: own, public: public, certificate: tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}}, nil
}

func (id *identity) serverConfig() *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{id.certificate},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		VerifyConnection:       id.verifyKey,
	}
}

// clientConfig accepts a server of this cluster that has the wanted role.
func (id *identity) clientConfig(want role) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		Certificates:       []tls.Certificate{id.certificate},
		NextProtos:         []string{"h2"},
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection pins the key instead
		VerifyConnection: func(state tls.ConnectionState) error {
			if role(state.PeerCertificates[0].Subject.CommonName) != want {
				return want.mismatch()
			}
			return id.verifyKey(state)
		},
	}
}

// verifyKey checks the key that the peer presents; the handshake proves that the peer holds it.
func (id *identity) verifyKey(state tls.ConnectionState) error {
	if !id.public.Equal(state.PeerCertificates[0].PublicKey) {
		return rpc.ErrWrongSecret
	}
	return nil
}

func (r role) mismatch() error {
	if r == executorRole {
		return errNotExecutor
	}
	return rpc.ErrNotDriver
}

// explainHandshake tells a peer that speaks something else from a connection that merely broke.
func (r role) explainHandshake(err error) error {
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	network, ok := errors.AsType[*net.OpError](err)
	if alert := ok && network.Op == "remote error"; alert || notTLS {
		return r.mismatch()
	}
	return err
}

// clientCredentials is TLS for gRPC with handshake errors that name the cause.
type clientCredentials struct {
	credentials.TransportCredentials
	own, want role
}

func (id *identity) credentials(want role) clientCredentials {
	return clientCredentials{credentials.NewTLS(id.clientConfig(want)), id.own, want}
}

func (c clientCredentials) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	socket := raw
	if c.own != clientRole {
		socket = quieten(raw)
	}
	conn, info, err := c.TransportCredentials.ClientHandshake(ctx, authority, socket)
	if err != nil {
		return nil, nil, c.want.explainHandshake(err)
	}
	return newLiveConn(conn, raw, clientPrefaceBytes), info, nil
}

func (c clientCredentials) Clone() credentials.TransportCredentials {
	return clientCredentials{c.TransportCredentials.Clone(), c.own, c.want}
}

// serverCredentials is TLS for gRPC, and the first place where muster sees a connection, since
// Proto.Actor owns the listener. It keeps each connection under the limiter until the handshake has
// shown that the peer holds the secret.
//
// It also closes every connection when lifetime ends. Stopping a gRPC server would otherwise wait
// for peers that are stuck in a handshake or have stopped reading.
type serverCredentials struct {
	credentials.TransportCredentials
	lifetime context.Context
	limiter  *preauth.Limiter
}

func (c serverCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	limited := c.limiter.Add(quieten(raw))
	stopAfterFunc := context.AfterFunc(c.lifetime, func() { _ = limited.Close() })
	conn, info, err := c.TransportCredentials.ServerHandshake(limited)
	if err != nil {
		stopAfterFunc()
		_ = limited.Close() // gRPC closes only raw, which would not free its place
		return nil, nil, err
	}
	limited.Authenticated()
	return serverConn{newLiveConn(conn, raw, 0), stopAfterFunc}, info, nil
}

func (c serverCredentials) Clone() credentials.TransportCredentials {
	return serverCredentials{c.TransportCredentials.Clone(), c.lifetime, c.limiter}
}

// serverConn is an authenticated connection. Once it is closed, the lifetime no longer refers to it.
type serverConn struct {
	net.Conn
	stopAfterFunc func() bool
}

func (c serverConn) Close() error {
	defer c.stopAfterFunc()
	return c.Conn.Close()
}
