package sweep

import (
	"fmt"
	"slices"
)

// fault is one way for a request to go wrong. Each platform spells it in its simulator's terms.
type fault string

const (
	none fault = ""

	refused     fault = "refused connection"
	serverError fault = "5xx"
	silence     fault = "no reply"
	// These three take effect, unlike those above.
	lostReply          fault = "lost reply"
	serverErrorApplied fault = "5xx after the write"
	silenceApplied     fault = "no reply after the write"
	// outage is a lost reply after which every connection is refused, until the run has ended.
	outage      fault = "outage"
	lockTimeout fault = "lock timeout"
	// storageLock keeps the storages locked for longer than the server waits for one. It strikes deep inside a task.
	storageLock fault = "storage lock timeout"
	failedTask  fault = "failed task"
	// The request is served, but the provider is interrupted or killed as it arrives.
	cancellation fault = "cancellation"
	death        fault = "death"
)

var (
	readFaults  = []fault{refused, serverError, silence, cancellation, death}
	writeFaults = append([]fault{lostReply, serverErrorApplied, silenceApplied, outage, lockTimeout, storageLock, failedTask}, readFaults...)
)

// request names a call in a way that is the same in every run of a scenario.
type request struct {
	name  string
	write bool
}

// point is the nth request of its name in a run.
type point struct {
	request
	nth int
	// last is set if no write follows it.
	last bool
}

func (p point) String() string { return fmt.Sprintf("%s #%d", p.name, p.nth) }

func (p point) faults() []fault {
	if p.write {
		return writeFaults
	}
	return readFaults
}

// pointsOf lists the requests of a run. Of the polls of one thing between two writes, it keeps the first, one in the middle and the last.
func pointsOf(trace []request) (points []point) {
	count, polls := map[request]int{}, []point{}
	flush := func(last bool) {
		for _, p := range polls {
			same := slices.DeleteFunc(slices.Clone(polls), func(other point) bool { return other.request != p.request })
			if p == same[0] || p == same[len(same)/2] || p == same[len(same)-1] {
				p.last = last
				points = append(points, p)
			}
		}
		polls = nil
	}
	for _, r := range trace {
		count[r]++
		if r.write {
			flush(false)
		}
		polls = append(polls, point{request: r, nth: count[r]})
	}
	flush(true)
	return points
}
