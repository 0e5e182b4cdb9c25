package hunt

import (
	"net/http"
	"regexp"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

// A world is one platform's simulator, with the moves and the checks for that platform.
type world interface {
	connection() (http.RoundTripper, map[string]string)
	// isWrite tells the requests that change something. It leaves the body readable.
	isWrite(*http.Request) bool
	close()

	// start returns the first program.
	start(*dice) pt.Program
	// edit changes a user's program, and says how. It returns "" if it had nothing to change.
	edit(*user, *dice) string
	// byHand makes an operator's move, and says which. It returns "" if there was none.
	byHand(*dice) string
	remedies() []remedy

	// before is called ahead of each command that may write, with the program that it applies. That is nil for a destroy.
	before(*user, pt.Program)
	// undeclared lists how the server differs from a program that has just been applied.
	undeclared(*user, pt.Result) []string
	// leftovers lists what the stacks have left on the server once all are destroyed.
	leftovers() []leftover
}

// A remedy is something that an error tells the user to do.
type remedy struct {
	// words matches the part of the error that says so.
	words *regexp.Regexp
	// follow does it, for the resource that failed.
	follow func(u *user, name string, match []string)
}

func when(words string, follow func(u *user, name string, match []string)) remedy {
	return remedy{regexp.MustCompile(words), follow}
}

// A leftover is something that a stack has made and no stack has any more.
type leftover struct {
	what string
	// named matches a message that tells the user about it.
	named *regexp.Regexp
	// madeBy matches the names of the resources that can have made it.
	madeBy *regexp.Regexp
}
