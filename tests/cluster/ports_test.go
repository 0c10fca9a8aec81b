package cluster

import (
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/tests/harness"
)

func TestConnectionsThatNeverAuthenticateLeaveTheDriverItsDescriptors(t *testing.T) {
	t.Parallel()
	s := harness.NewShell(t)
	driver := s.Spawn(s.Program("/bin/sh", "-c", `ulimit -n 256 && exec "$@"`, "sh",
		harness.Binary(t), "driver", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--state", "state"))
	listening, link := regexp.MustCompile(`listening on ([^;]+);`), regexp.MustCompile(`http://([^/]+)/\?token=(\w+)\n`)
	harness.Eventually(t, "the driver prints its addresses", func() bool {
		return listening.MatchString(driver.Stderr()) && link.MatchString(driver.Stderr())
	})
	address, page := listening.FindStringSubmatch(driver.Stderr())[1], link.FindStringSubmatch(driver.Stderr())
	s.Env = append(s.Env, "MUSTER_DRIVER="+address, "MUSTER_SECRET_FILE="+s.Path("state/secret"))

	// Each port gets more connections than the driver has descriptors. The unsent body would hold one for ever.
	var open atomic.Int64
	for target, greeting := range map[string]string{address: "", page[1]: "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"} {
		for range 300 {
			conn, err := net.Dial("tcp", target)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = conn.Close() })
			_, _ = io.WriteString(conn, greeting) // the driver may have closed it already
			open.Add(1)
			go func() {
				_, _ = io.Copy(io.Discard, conn)
				open.Add(-1)
			}()
		}
	}
	began := time.Now()
	harness.Eventually(t, "they hold an eighth and a sixteenth of the descriptors", func() bool { return open.Load() <= 256/8+256/16 })
	if time.Since(began) > 9*time.Second {
		t.Fatal("the connections were closed for their age, not for their number")
	}

	s.Start("executor", "--cpus", "2")
	if got := s.Must(over(10, "run", "head -c 200000 /dev/zero; : {}")...); got != strings.Repeat("\x00", 2_000_000) {
		t.Errorf("the job printed %d bytes", len(got))
	}
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+page[1]+"/api/v1/jobs", nil)
	request.Header.Set("Authorization", "Bearer "+page[2])
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		t.Errorf("the web port answered %s", answer.Status)
	}
}
