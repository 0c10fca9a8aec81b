package locate

import (
	"net"
	"strings"
	"testing"
)

func TestEachDriverOfAListGetsTheDefaultPort(t *testing.T) {
	if got, err := Driver("head1, head2:7000,[::1]:7001"); err != nil || got != "head1:7077,head2:7000,[::1]:7001" {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzDriver(f *testing.F) {
	for _, seed := range []string{"head", "a:1, b", "a,,b", "a:b:c,d", "[::1]:7077,"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		list, err := Driver(text)
		if text == "" || err != nil {
			return
		}
		for address := range strings.SplitSeq(list, ",") {
			if _, port, err := net.SplitHostPort(address); err != nil || !validPort(port) {
				t.Errorf("%q gave the address %q", text, address)
			}
		}
		if again, err := Driver(list); again != list || strings.Count(list, ",") != strings.Count(text, ",") {
			t.Errorf("%q gave %q, and that gave %q, %v", text, list, again, err)
		}
	})
}
