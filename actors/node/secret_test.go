package node

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestSecretIsReadHoweverItWasSaved(t *testing.T) {
	text := testSecret.Text()
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text + "\r\n")
	check(t, err)
	for _, saved := range []string{text, text + "\n", "\ufeff" + text + "\r\n", "\n\n  " + text + "\t\n\n", strings.ToUpper(text), wide} {
		if got, err := ParseSecret(saved); err != nil || got.Text() != text {
			t.Errorf("ParseSecret(%q) = %q, %v", saved, got.Text(), err)
		}
	}
}

func TestOnlyGeneratedSecretsAreAccepted(t *testing.T) {
	text := testSecret.Text()
	for _, bad := range []string{"", "hunter2", text[:len(text)-2], text + "00", text + "\n" + text, text[len(secretPrefix):], text[:len(text)-1] + "z"} {
		_, err := ParseSecret(bad)
		if err == nil || !strings.Contains(err.Error(), "state folder") || bad != "" && strings.Contains(err.Error(), bad) {
			t.Errorf("ParseSecret(%q) gave %v, want advice that does not repeat the text", bad, err)
		}
	}
}

func TestRacingCreatorsShareOnePrivateSecret(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "secret")
	if _, err := LoadSecret(path); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("LoadSecret of a missing file gave %v", err)
	}
	secrets, failures := make([]Secret, 8), make([]error, 8)
	var creators sync.WaitGroup
	for i := range secrets {
		creators.Go(func() { secrets[i], failures[i] = EnsureSecret(path) })
	}
	creators.Wait()
	check(t, errors.Join(failures...))
	stored, err := LoadSecret(path)
	check(t, err)
	for _, secret := range secrets {
		if secret.Text() != stored.Text() {
			t.Error("a creator got another secret than the stored one")
		}
	}
	info, err := os.Stat(path)
	check(t, err)
	entries, err := os.ReadDir(filepath.Dir(path))
	check(t, err)
	if info.Mode().Perm() != 0o600 || len(entries) != 1 {
		t.Errorf("mode %v and %d files, want 0600 and 1", info.Mode(), len(entries))
	}
}

func TestDamagedSecretFileIsNamedAndKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	check(t, os.WriteFile(path, []byte("notes"), 0o600))
	if _, err := EnsureSecret(path); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v, want an error that names the file", err)
	}
	if text, _ := os.ReadFile(path); string(text) != "notes" {
		t.Errorf("the file now holds %q", text)
	}
}

func TestSecretIsNeverPrinted(t *testing.T) {
	digits := strings.TrimPrefix(testSecret.Text(), secretPrefix)
	for _, holder := range []any{testSecret, &testSecret, Config{Secret: testSecret}, struct{ hidden Secret }{testSecret}} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
			if printed := fmt.Sprintf(verb, holder); strings.Contains(printed, digits) {
				t.Errorf("%s of %T prints the secret", verb, holder)
			}
		}
	}
}

func TestTokenDependsOnSecretAndPurposeAlone(t *testing.T) {
	copied, err := ParseSecret(testSecret.Text())
	check(t, err)
	token := testSecret.Token("web")
	if token != copied.Token("web") || token == testSecret.Token("metrics") || token == NewSecret().Token("web") {
		t.Error("tokens must agree exactly when secret and purpose do")
	}
}
