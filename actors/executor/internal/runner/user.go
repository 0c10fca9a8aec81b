package runner

import (
	"os"
	"os/user"
	"strconv"
)

// ownUser names the user that tasks run as, who on a cluster need not be the one who reads the message.
func ownUser() string {
	if account, err := user.Current(); err == nil {
		return account.Username
	}
	return strconv.Itoa(os.Getuid())
}
