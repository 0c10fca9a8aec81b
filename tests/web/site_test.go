// Package web tests the page, the routes, the metrics and the exports of real drivers.
package web

import (
	"encoding/csv"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// site is the web server of a process, as its printed link describes it.
type site struct {
	t                 *testing.T
	link, root, token string
	client            *http.Client
}

var printedLink = regexp.MustCompile(`web page: ((https?://127[.\d]+:\d+)/\?token=(\w+))\n`)

func siteOf(t *testing.T, p *harness.Process) *site {
	t.Helper()
	harness.Eventually(t, "the link is printed", func() bool { return printedLink.MatchString(p.Stderr()) || p.Ended() })
	match := printedLink.FindStringSubmatch(p.Stderr())
	if match == nil {
		t.Fatalf("no link: %s", p.Stderr())
	}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &site{t, match[1], match[2], match[3], &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, CheckRedirect: stay}}
}

type reply struct {
	status int
	header http.Header
	body   string
}

// request sends only the given headers, each as "Name: value".
func (s *site) request(method, path string, headers ...string) reply {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.root+path, nil)
	check(s.t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if request.Header.Set(name, value); name == "Host" {
			request.Host = value
		}
	}
	response, err := s.client.Do(request)
	check(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(s.t, err)
	return reply{response.StatusCode, response.Header, string(body)}
}

func (s *site) bearer() string { return "Authorization: Bearer " + s.token }

func (s *site) get(path string) string {
	s.t.Helper()
	r := s.request(http.MethodGet, path, s.bearer())
	if r.status != http.StatusOK {
		s.t.Fatalf("%s: %d %s", path, r.status, r.body)
	}
	return r.body
}

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	check(t, json.Unmarshal([]byte(text), &value))
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustContain(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.6000s", part, text)
		}
	}
}

// table reads CSV into a map for each row.
func table(t *testing.T, text string) (rows []map[string]string) {
	t.Helper()
	records, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	check(t, err)
	for _, record := range records[1:] {
		row := map[string]string{}
		for i, column := range records[0] {
			row[column] = record[i]
		}
		rows = append(rows, row)
	}
	return rows
}
