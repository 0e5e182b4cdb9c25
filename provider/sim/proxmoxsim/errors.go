package proxmoxsim

import (
	"fmt"
	"net/http"
	"strings"
)

// Error is a failure as the API reports it.
type Error struct {
	Status int
	// Message is the reason phrase or, for a task, its exit status.
	Message string
	// Params holds the complaint about each parameter of a 400.
	Params map[string]string
}

func (e *Error) Error() string {
	if len(e.Params) == 0 {
		return e.Message
	}
	text := fmt.Sprintf("%d %s", e.Status, e.Message)
	for _, name := range sortedKeys(e.Params) {
		text += fmt.Sprintf(" %s: %s", name, strings.ReplaceAll(e.Params[name], "\n", " "))
	}
	return text
}

// The server is written in Perl, and what it leaves behind after a failure depends on where an
// exception is caught. So handlers unwind as it does: die raises an *Error, try catches one, and
// killed passes every try, as SIGKILL does. No such panic leaves this package.
type killed struct{}

func die(format string, args ...any) {
	panic(&Error{Status: http.StatusInternalServerError, Message: fmt.Sprintf(format, args...)})
}

func dieIf(failed bool, format string, args ...any) {
	if failed {
		die(format, args...)
	}
}

func badParams(complaints map[string]string) {
	if len(complaints) > 0 {
		panic(&Error{Status: http.StatusBadRequest, Message: "Parameter verification failed.", Params: complaints})
	}
}

func badParamIf(failed bool, name, format string, args ...any) {
	if failed {
		badParams(map[string]string{name: fmt.Sprintf(format, args...)})
	}
}

func try(fn func()) (err *Error) {
	defer func() {
		if raised := recover(); raised != nil {
			var ok bool
			err, ok = raised.(*Error)
			if !ok {
				panic(raised)
			}
		}
	}()
	fn()
	return nil
}

// outermost is try for the top of a process, where a kill ends too.
func outermost(fn func()) (err *Error, wasKilled bool) {
	defer func() {
		if raised := recover(); raised != nil {
			_, wasKilled = raised.(killed)
			if !wasKilled {
				panic(raised)
			}
		}
	}()
	return try(fn), false
}

func checkDigest(sent, actual string) {
	dieIf(sent != "" && sent != actual, "detected modified configuration - file changed by other user? Try again.")
}
