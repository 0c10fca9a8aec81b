package web

import (
	"crypto/sha256"
	_ "embed" // for the page below
	"encoding/base64"
	"io"
	"net/http"
	"strings"
)

// loginPage has its style within it, since no other file is served without the token.
//
//go:embed login.html
var loginPage string

// askForToken answers a browser that lacks the token.
func askForToken(w http.ResponseWriter) {
	_, style, _ := strings.Cut(loginPage, "<style>")
	style, _, _ = strings.Cut(style, "</style>")
	hash := sha256.Sum256([]byte(style))
	w.Header().Set("Content-Security-Policy",
		"default-src 'none'; style-src 'sha256-"+base64.StdEncoding.EncodeToString(hash[:])+"'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'")
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(http.StatusUnauthorized)
	_, _ = io.WriteString(w, loginPage) // fails only if the reader has gone
}
