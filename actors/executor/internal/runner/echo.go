package runner

import (
	"errors"
	"strings"
	"syscall"
)

// maxEcho is what an empty pipe takes with no reader, even if the user's quota for pipes is spent.
const maxEcho = 4096

// isEcho reports whether a command word means bash's builtin echo.
func (p *Program) isEcho(name string) bool { return name == "echo" && !p.exportsFunction(name) }

// echo returns what bash's echo prints for its arguments. It leaves long text and the escapes of -e to bash.
func echo(args []string) (text string, ok bool) {
	end, escapes := "\n", false
	for ; len(args) > 0 && isEchoOption(args[0]); args = args[1:] {
		for _, letter := range args[0][1:] {
			if letter == 'n' {
				end = ""
			} else {
				escapes = letter == 'e'
			}
		}
	}
	text = strings.Join(args, " ") + end
	return text, len(text) <= maxEcho && (!escapes || !strings.Contains(text, `\`))
}

func isEchoOption(arg string) bool {
	return len(arg) > 1 && arg[0] == '-' && strings.Trim(arg[1:], "neE") == ""
}

func (p *Process) runEcho(args []string, files [3]int) syscall.WaitStatus {
	text, _ := echo(args)
	if err := p.print(files[1], text); err != nil {
		_ = p.print(files[2], "echo: write error: "+err.Error()+"\n") // the status says it too
		return exitedWith(1)
	}
	return exitedWith(0)
}

// print writes to one of the task's descriptors. It bypasses a pipe that only this goroutine would read.
func (p *Process) print(fd int, text string) error {
	for i := range p.streams {
		if s := &p.streams[i]; s.write == fd && s.read >= 0 {
			if !s.cutShort {
				p.store(s, []byte(text))
			}
			return nil
		}
	}
	for rest := []byte(text); len(rest) > 0; {
		n, err := syscall.Write(fd, rest)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return err
		}
		rest = rest[max(n, 0):]
	}
	return nil
}
