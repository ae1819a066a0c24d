package serve

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/tsgate/tsgate/internal/cli/child"
	"github.com/tsgate/tsgate/internal/server"
)

// signalStatus plus a signal's number is a shell's status for a command that the signal ended.
const signalStatus = 128

// runCommand runs the command with the relay's endpoints in its environment, and returns
// its exit status. An error means that it could not run.
func (o *Options) runCommand(listeners *server.Listeners) (exitStatus int, err error) {
	fmt.Fprintln(o.Stderr, strings.Join(listeners.Env(), "\n")) // stdout is the command's
	process := exec.Command(o.Command[0], o.Command[1:]...)
	sender := server.Child{Inherited: os.Environ(), OTLP: true}
	if tokens := o.Relay.Tokens.Write; len(tokens) > 0 {
		sender.Headers = tokenHeader(tokens[0])
	}
	process.Env = listeners.ChildEnv(sender)
	process.Stdin, process.Stdout, process.Stderr = o.Stdin, o.Stdout, o.Stderr

	err = child.Run(process)
	failure, ran := errors.AsType[*exec.ExitError](err)
	if !ran {
		return 0, err
	}
	if wait, ok := failure.Sys().(syscall.WaitStatus); ok && wait.Signaled() {
		return signalStatus + int(wait.Signal()), nil
	}
	return failure.ExitCode(), nil
}

// tokenHeader returns a token as an entry of an SDK's list of headers. A plus sign must
// not appear in it: Java's SDK reads one as a space, and the others as itself.
func tokenHeader(token string) string {
	return "authorization=Bearer%20" + url.QueryEscape(token) // a token has no spaces
}
