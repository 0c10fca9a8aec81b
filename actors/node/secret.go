package node

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	secretPrefix   = "muster-secret-"
	secretBytes    = 32
	maxSecretFile  = 4096
	whereIsSecret  = `use a copy of the file "secret" in the driver's state folder`
	redactedSecret = "[secret]"
)

// Secret is what the members and clients of one cluster share. Only Text reveals it.
// The zero value is no secret, and nothing starts or dials with it.
type Secret struct {
	// Behind a pointer, because fmt prints unexported fields without asking Format.
	text *string
}

// NewSecret returns a random secret.
func NewSecret() Secret {
	key := make([]byte, secretBytes)
	_, _ = rand.Read(key) // never fails
	return Secret{new(secretPrefix + hex.EncodeToString(key))}
}

// ParseSecret reads what Text wrote, with any white space around it or a byte order mark.
// It refuses passwords: whoever reaches a port could test guesses at leisure.
func ParseSecret(text string) (Secret, error) {
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), text)
	text = strings.ToLower(strings.TrimSpace(text))
	digits, marked := strings.CutPrefix(text, secretPrefix)
	if err != nil || !marked {
		return Secret{}, errors.New("not a secret that muster generated; " + whereIsSecret)
	}
	if key, err := hex.DecodeString(digits); err != nil || len(key) != secretBytes {
		return Secret{}, errors.New("the secret is cut short or has extra text; " + whereIsSecret)
	}
	return Secret{&text}, nil
}

// LoadSecret reads a secret from a file. If there is none, the error matches fs.ErrNotExist.
func LoadSecret(path string) (Secret, error) {
	text, err := readPrefix(path)
	if err != nil {
		return Secret{}, fmt.Errorf("cannot read the secret: %w; %s", err, whereIsSecret)
	}
	secret, err := ParseSecret(string(text))
	if err != nil {
		return Secret{}, fmt.Errorf("%s: %w", path, err)
	}
	return secret, nil
}

func readPrefix(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxSecretFile))
}

// EnsureSecret loads a secret, first creating the file (mode 0600) and its folder if need be.
// Processes that race to create it all get the same secret. It never replaces a file.
func EnsureSecret(path string) (Secret, error) {
	secret, err := LoadSecret(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return secret, err
	}
	if err := createAtomically(path, NewSecret().Text()+"\n"); err != nil && !errors.Is(err, fs.ErrExist) {
		return Secret{}, fmt.Errorf("cannot create the secret %s: %w; choose a folder that you can write to", path, err)
	}
	return LoadSecret(path)
}

// createAtomically makes a private file appear with all of its text, durably, unless it exists.
func createAtomically(path, text string) error {
	folder := filepath.Dir(path)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(folder, ".secret-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(text)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), path); err != nil {
		return err
	}
	parent, err := os.Open(folder)
	if err != nil {
		return err
	}
	defer parent.Close()
	return parent.Sync()
}

// Text returns the secret as one line, with no line end.
func (s Secret) Text() string {
	if s.text == nil {
		return ""
	}
	return *s.text
}

// Token derives a credential for one purpose, as hexadecimal digits. It reveals neither the
// secret nor another purpose's token.
func (s Secret) Token(purpose string) string {
	return hex.EncodeToString(s.derive("token/" + purpose)[:16])
}

func (s Secret) derive(label string) []byte {
	if s.text == nil {
		panic("node: use of the zero Secret") // anyone could compute the result
	}
	mac := hmac.New(sha256.New, []byte(*s.text))
	mac.Write([]byte(label))
	return mac.Sum(nil)
}

// Format prints a placeholder for every verb.
func (Secret) Format(state fmt.State, _ rune) { _, _ = io.WriteString(state, redactedSecret) }
