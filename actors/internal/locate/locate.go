// Package locate finds a driver and its secret where nobody has named them.
package locate

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/muster/muster/actors/node"
)

// Where drivers are found when nobody says otherwise.
const (
	DefaultPort    = "7077"
	DefaultAddress = "127.0.0.1:" + DefaultPort
	DriverVariable = "MUSTER_DRIVER"
	SecretVariable = "MUSTER_SECRET_FILE"
	SecretFile     = "secret"
)

// ErrNoSecret means that the secret's file does not exist, as before a driver's first start.
var ErrNoSecret = errors.New("no cluster secret")

// DefaultStateDir is the state folder of a driver that is given none.
func DefaultStateDir() string {
	home, _ := os.UserHomeDir() // with no home the folder is relative, and errors name it
	return filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local", "state")), "muster")
}

// Driver fills in an empty address from the environment, then from the default state folder. The
// address may be several, with commas between them.
func Driver(address string) (string, error) {
	if address = cmp.Or(address, os.Getenv(DriverVariable)); address == "" {
		address = cmp.Or(addressFromHere(DefaultStateDir()), DefaultAddress)
	}
	if IsOff(address) {
		return "", errors.New("this needs a driver, but --driver or " + DriverVariable + " is off; name one with --driver HOST:PORT")
	}
	list := strings.Split(address, ",")
	for i, item := range list {
		if list[i] = strings.TrimSpace(item); list[i] == "" {
			return "", fmt.Errorf("the list of drivers %q has an empty address; write it like head1:%s,head2:%[2]s", address, DefaultPort)
		}
		if !strings.Contains(item, ":") {
			list[i] = net.JoinHostPort(list[i], DefaultPort)
		}
		if _, port, err := net.SplitHostPort(list[i]); err != nil || !validPort(port) {
			return "", fmt.Errorf("the driver's address %q is not HOST:PORT, such as %s", list[i], DefaultAddress)
		}
	}
	return strings.Join(list, ","), nil
}

// IsAddress reports whether a text is one HOST:PORT that could be dialled.
func IsAddress(text string) bool {
	_, port, err := net.SplitHostPort(text)
	number, portErr := strconv.ParseUint(port, 10, 16)
	return err == nil && portErr == nil && number > 0 && !strings.ContainsAny(text, ",/ ")
}

// IsOff reports whether an address is the word that asks for no driver.
func IsOff(address string) bool { return strings.EqualFold(address, "off") }

func validPort(port string) bool {
	number, err := net.LookupPort("tcp", port)
	return err == nil && number > 0
}

// SecretPath is the named file, else the environment's, else that of the default state folder.
func SecretPath(file string) string {
	return cmp.Or(file, os.Getenv(SecretVariable), filepath.Join(DefaultStateDir(), SecretFile))
}

// Secret reads the file that SecretPath gives.
func Secret(file string) (node.Secret, error) {
	file = SecretPath(file)
	if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) {
		return node.Secret{}, fmt.Errorf("%w at %s; this needs a driver: start `muster driver`, which makes that file, or name a copy of your driver's secret with --secret-file", ErrNoSecret, file)
	}
	return node.LoadSecret(file)
}
