// Package account names the user that this process runs as, in the same way for clients and executors.
package account

import (
	"os"
	"os/user"
	"strconv"
	"sync"
)

// Name is the user's login name, or the number if there is none.
var Name = sync.OnceValue(func() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return strconv.Itoa(os.Getuid())
})
