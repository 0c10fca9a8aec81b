package ssh

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// here is the login of this machine, which needs no ssh.
	here = ":"
	// The limits on hosts, on the cores of one, and on a file of logins.
	maxHosts     = 10_000
	maxCPUs      = 1_000_000
	maxLoginFile = 4 << 20

	loginForm = "write [CORES/][SSH COMMAND ][USER@]HOST[:PORT], or : for this machine"
)

var (
	errTooManyHosts = fmt.Errorf("more than %d hosts are named; start several launchers", maxHosts)
	errPassword     = errors.New("a host is written with a password, which muster does not take; use a key, or ssh's ControlMaster")
)

// Login is one host and the way to it, as GNU parallel writes it.
type Login struct {
	// CPUs is 0 if the host's cores are to be detected.
	CPUs int
	// Command replaces ssh. A shell reads it.
	Command          string
	User, Host, Port string
}

// Name is what messages call the host.
func (l Login) Name() string {
	switch {
	case l.Host == here:
		return "this machine"
	case l.Port != "":
		return net.JoinHostPort(l.Host, l.Port)
	}
	return l.Host
}

// ReadLogins reads lists of logins, with commas or line ends between them, and files of such lists.
// Of a login that is repeated, one is kept.
func ReadLogins(lists, files []string, stdin io.Reader) ([]Login, error) {
	r := &loginReader{seen: map[Login]bool{}}
	files = slices.Clone(files)
	for _, list := range lists {
		for _, item := range splitLogins(list) {
			if item == "-" || item == ".." {
				files = append(files, item)
			} else if err := r.add(item); err != nil {
				return nil, err
			}
		}
	}
	for _, name := range files {
		if err := r.addFile(name, stdin); err != nil {
			return nil, err
		}
	}
	if len(r.logins) == 0 {
		return nil, errors.New("no host is named; " + loginForm)
	}
	return r.logins, nil
}

type loginReader struct {
	logins []Login
	seen   map[Login]bool
}

func (r *loginReader) addFile(name string, stdin io.Reader) error {
	if name != "-" {
		file, err := openLoginFile(name)
		if err != nil {
			return fmt.Errorf("cannot read the hosts: %w", err)
		}
		defer file.Close()
		stdin = file
	}
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(stdin, textunicode.BOMOverride(transform.Nop)), maxLoginFile+1))
	if err != nil {
		return fmt.Errorf("cannot read the hosts: %w", err)
	} else if len(text) > maxLoginFile {
		return fmt.Errorf("%s is too large to be a list of hosts", name)
	}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n") {
		line, _, _ = strings.Cut(" "+strings.ReplaceAll(line, "\t", " "), " #")
		for _, item := range splitLogins(line) {
			if err := r.add(item); err != nil {
				return fmt.Errorf("%s, line %d: %w", name, i+1, err)
			}
		}
	}
	return nil
}

// openLoginFile also looks where GNU parallel keeps such files.
func openLoginFile(name string) (*os.File, error) {
	home, _ := os.UserHomeDir() // with no home, the error names the relative path
	own := cmp.Or(os.Getenv("PARALLEL_HOME"), filepath.Join(home, ".parallel"))
	switch name {
	case ".":
		return os.Open("/etc/parallel/sshloginfile")
	case "..":
		return os.Open(filepath.Join(own, "sshloginfile"))
	}
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		if kept, err := os.Open(filepath.Join(own, name)); err == nil {
			return kept, nil
		}
	}
	return file, err
}

// splitLogins cuts at line ends, and at commas that are neither in brackets nor written \, or ,,.
func splitLogins(list string) (items []string) {
	const keptComma = "\x00"
	depth := 0
	cut := func(r rune) bool {
		switch r {
		case '[':
			depth++
		case ']':
			depth--
		}
		return r == '\n' || r == ',' && depth <= 0
	}
	var item strings.Builder
	for _, r := range strings.NewReplacer(`\,`, keptComma, ",,", keptComma).Replace(list) + "\n" {
		if !cut(r) {
			item.WriteRune(r)
			continue
		}
		if text := strings.TrimSpace(strings.ReplaceAll(item.String(), keptComma, ",")); text != "" {
			items = append(items, text)
		}
		item.Reset()
	}
	return items
}

func (r *loginReader) add(text string) error {
	login, err := parseLogin(text)
	var hosts []string
	if err == nil {
		hosts, err = expandRanges(login.Host)
	}
	if errors.Is(err, errPassword) {
		return err
	} else if err != nil {
		return fmt.Errorf("the host %.80q: %w", text, err)
	}
	for _, login.Host = range hosts {
		if !r.seen[login] {
			r.seen[login], r.logins = true, append(r.logins, login)
		}
	}
	if len(r.logins) > maxHosts {
		return errTooManyHosts
	}
	return nil
}

func parseLogin(text string) (login Login, err error) {
	if strings.HasPrefix(text, "@") { // host groups mean nothing without GNU parallel's --hostgroups
		var found bool
		if _, text, found = strings.Cut(text, "/"); !found {
			return login, errors.New("muster has no host groups; name the hosts, and choose among them with --require")
		}
	}
	if count, rest, found := strings.Cut(text, "/"); found && count != "" && strings.Trim(count, "0123456789") == "" {
		if login.CPUs, err = strconv.Atoi(count); err != nil || login.CPUs < 1 || login.CPUs > maxCPUs {
			return login, fmt.Errorf("its cores must be from 1 to %d", maxCPUs)
		}
		text = strings.TrimSpace(rest)
	}
	if space := strings.LastIndexAny(text, " \t"); space >= 0 {
		login.Command, text = strings.TrimSpace(text[:space]), text[space+1:]
	}
	if at := strings.LastIndex(text, "@"); at >= 0 {
		login.User, text = text[:at], text[at+1:]
	}
	if strings.Contains(login.User, ":") {
		return login, errPassword
	}
	if login.Host, login.Port, err = splitPort(text); err != nil {
		return login, err
	}
	odd := func(r rune) bool {
		return r == '/' || (r == ',' || r == ']') && !strings.Contains(text, "[") || !unicode.IsPrint(r)
	}
	if login.Host == "" || strings.HasPrefix(login.Host, "-") || strings.HasPrefix(login.User, "-") || strings.ContainsFunc(login.User+login.Host, odd) {
		return login, errors.New(loginForm)
	}
	return login, nil
}

func splitPort(text string) (host, port string, err error) {
	if ip, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
		return ip.String(), "", nil
	}
	colon := strings.LastIndex(text, ":")
	if text == here || colon < 0 {
		return text, "", nil
	}
	host, port = text[:colon], text[colon+1:]
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return "", "", errors.New("its port must be from 1 to 65535")
	}
	if ip, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		host = ip.String()
	}
	return host, port, nil
}

// expandRanges turns node[08-10,12] into node08, node09, node10 and node12.
func expandRanges(host string) (hosts []string, err error) {
	before, rest, found := strings.Cut(host, "[")
	if !found {
		return []string{host}, nil
	}
	errForm := errors.New("write a range like node[01-16,20]")
	ranges, after, closed := strings.Cut(rest, "]")
	if !closed {
		return nil, errForm
	}
	endings, err := expandRanges(after)
	if err != nil {
		return nil, err
	}
	for part := range strings.SplitSeq(ranges, ",") {
		from, to, _ := strings.Cut(part, "-")
		first, firstErr := strconv.ParseUint(from, 10, 32)
		last, lastErr := strconv.ParseUint(cmp.Or(to, from), 10, 32)
		if firstErr != nil || lastErr != nil || last < first {
			return nil, errForm
		}
		for n := first; n <= last; n++ {
			for _, ending := range endings {
				hosts = append(hosts, fmt.Sprintf("%s%0*d%s", before, len(from), n, ending))
			}
			if len(hosts) > maxHosts {
				return nil, errTooManyHosts
			}
		}
	}
	return hosts, nil
}
