package opennebulasim

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The recordings come from a real 7.4.0 server with dummy drivers. Every call is sent over the
// wire format, and every reply must equal the recorded one byte for byte, except for:
//   - what is random or depends on the clock: times (though not whether they are set), UUIDs and request ids;
//   - what the dummy drivers made up: DEPLOY_ID, SOURCE, LAST_POLL and MONITORING;
//   - the replies named in a scenario's incomparable list.
//
// The dummy drivers' delays are no evidence, so time passes only while a poll awaits its recorded
// reply. On the way, the VM may pass through no state that the recorder would have seen.
const recordings = "../../../../shared/opennebula/recorded"

var masks = []struct {
	pattern *regexp.Regexp
	with    string
}{
	{regexp.MustCompile(`\b1\d{9}\b`), "TIME"},
	{regexp.MustCompile(`\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}`), "DATE"},
	{regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`), "UUID"},
	{regexp.MustCompile(`(REQUEST_ID|REQ_ID)&gt;\d+`), "$1&gt;N"},
	{regexp.MustCompile(`&lt;DEPLOY_ID&gt;[^&]+`), "&lt;DEPLOY_ID&gt;SET"},
	{regexp.MustCompile(`&lt;(LAST_POLL|MONITORING)&gt;.*?&lt;/(LAST_POLL|MONITORING)&gt;`), "$1"},
	{regexp.MustCompile(`/var/lib/one//datastores/\d+/[0-9a-f]{32}`), "dummy_path"},
}

func masked(reply string) string {
	for _, m := range masks {
		reply = m.pattern.ReplaceAllString(reply, m.with)
	}
	return strings.ReplaceAll(reply, "&gt;&lt;", "&gt;\n&lt;")
}

type exchange struct {
	T        float64
	Method   string
	Params   []any
	Response string
}

// A scenario supplies what a recording leaves out: its set-up, and when the drivers were told to fail.
type scenario struct {
	setUp func(w world)
	// interim holds further set-up, by the line that it precedes.
	interim map[int]func(world)
	// failures holds, by line (from 0), the step that the call on that line leads to and its text.
	failures     map[int]failure
	incomparable map[int]string
}

type failure struct {
	step Step
	text string
}

func recordedCloud() *Spec {
	return &Spec{
		Password: "PASSWORD",
		Hosts:    []HostSpec{{Name: "host0", CPUs: 8, Memory: 16 * GiB, Hypervisor: "dummy"}},
		Datastores: []DatastoreSpec{
			{Name: "system", Type: "system", Driver: "dummy"}, {Name: "default", Driver: "dummy"},
			{Name: "images2", Driver: "dummy"}, {Name: "system2", Type: "system", Driver: "dummy"},
		},
		Networks: []NetworkSpec{{Name: "net0", FirstIP: "192.0.2.10", Mask: "255.255.255.0", Gateway: "192.0.2.1", DNS: "192.0.2.2", Driver: "dummy"}},
		Images:   []ImageSpec{},
		Users:    []User{{Name: "alice", Password: "PASSWORD"}, {Name: "bob", Password: "PASSWORD"}},
	}
}

func (w world) imageAt(id int, name, kind string, persistent bool) {
	w.imageManager.nextID = id
	w.settled("image.allocate", fmt.Sprintf("NAME=%s\nTYPE=%s\nSIZE=64\nDEV_PREFIX=vd\nPERSISTENT=%s", name, kind, pick(persistent, "YES", "NO")), 1)
}

func (w world) heldAt(id int, name, extra string) {
	w.creation.nextID = id
	w.do("vm.allocate", "NAME="+name+"\nCPU=0.1\nMEMORY=128\n"+extra, true)
}

func (w world) runningAt(id int, name, extra string) {
	w.heldAt(id, name, extra)
	w.settled("vm.deploy", id, 0)
}

func plainVM(id int, name string) func(world) {
	return func(w world) { w.runningAt(id, name, "") }
}

func vmWithImage(id int, name string, imageID int) func(world) {
	return func(w world) {
		w.imageAt(imageID, name+"-data", "DATABLOCK", true)
		w.runningAt(id, name, fmt.Sprintf("DISK=[IMAGE_ID=%d]", imageID))
	}
}

func firstVM(id int) func(world) { return func(w world) { w.creation.nextID = id } }

var scenarios = map[string]scenario{
	"create": {setUp: func(w world) { w.imageAt(0, "create-os", "OS", false) }},
	"boot-failure": {
		setUp: func(w world) {
			w.imageAt(5, "boot-data", "DATABLOCK", true)
			w.heldAt(13, "boot", "DISK=[IMAGE_ID=5]")
		},
		failures: map[int]failure{0: {StepBoot, strings.Repeat("The hypervisor refused the domain. ", 5)}},
	},
	"context-escaping": {setUp: firstVM(21)},
	"disk-attach-detach": {setUp: func(w world) {
		w.heldAt(0, "first-lease", "NIC=[NETWORK_ID=0]")
		w.imageAt(6, "att-data", "DATABLOCK", true)
		w.runningAt(15, "att", "CONTEXT=[A=b]")
	}},
	"disk-resize": {setUp: vmWithImage(17, "grow", 8), failures: map[int]failure{2: {step: StepResizeDisk}}},
	"disk-silent-failures": {
		setUp: func(w world) {
			w.imageAt(7, "sil-data", "DATABLOCK", true)
			w.runningAt(16, "sil", "DISK=[TYPE=fs,SIZE=8,TARGET=vda]")
		},
		failures: map[int]failure{0: {step: StepAttachDisk}, 4: {step: StepDetachDisk}},
	},
	"epilog-failure-retry":           {setUp: vmWithImage(11, "epi", 3), failures: map[int]failure{0: {StepEpilog, "copy-back failed"}}},
	"epilog-failure-terminate-again": {setUp: vmWithImage(12, "epi2", 4), failures: map[int]failure{0: {StepEpilog, "copy-back failed"}}},
	"errors":                         {setUp: plainVM(24, "errors")},
	"image-lifecycle": {
		setUp:    func(w world) { w.imageManager.nextID, w.creation.nextID = 10, 30 },
		failures: map[int]failure{18: {step: StepDeleteImage}, 24: {StepCreateImage, "could not create the volume"}},
	},
	"locks": {setUp: func(w world) {
		w.imageAt(9, "lock-data", "DATABLOCK", false)
		w.heldAt(26, "lock", "")
	}},
	"pool-marker":            {setUp: firstVM(28)},
	"poweroff-resume-reboot": {setUp: plainVM(14, "power"), failures: map[int]failure{8: {StepBoot, "Could not create domain"}}},
	"resize": {
		setUp:    func(w world) { w.runningAt(18, "size", "VCPU=1") },
		interim:  map[int]func(world){12: plainVM(19, "no-vcpu")},
		failures: map[int]failure{0: {step: StepResize}, 13: {step: StepResize}},
	},
	"tags-and-templates":        {setUp: firstVM(31)},
	"terminate":                 {setUp: vmWithImage(1, "term", 1)},
	"terminate-hard-interrupts": {setUp: plainVM(9, "hard")},
	"terminate-queued-and-dropped": {setUp: func(w world) {
		w.runningAt(4, "queued", "")
		w.runningAt(8, "dropped", "")
	}},
	"terminate-returns-to-running": {
		setUp:        vmWithImage(10, "back", 2),
		failures:     map[int]failure{0: {step: StepCancel}, 3: {StepShutdown, "Timed out shutting down the guest"}},
		incomparable: map[int]string{9: "caught between two writes of the step to DONE: the history has ended, the state is still EPILOG"},
	},
	"updateconf": {setUp: firstVM(20), failures: map[int]failure{8: {step: StepUpdateContext}}},
}

func TestRecordingsOfARealServerReplay(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(recordings, "*.jsonl"))
	if len(files) == 0 {
		t.Skip("the recordings are not in " + recordings)
	}
	require.Len(t, files, len(scenarios))
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".jsonl")
		t.Run(name, func(t *testing.T) {
			require.Contains(t, scenarios, name)
			exchanges := readRecording(t, file)
			inWorld(t, Options{Spec: recordedCloud()}, func(w world) {
				// Messages count bytes, so times need as many digits as they had.
				time.Sleep(time.Until(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)))
				w.SetDuration(StepReply, 0)
				scenarios[name].setUp(w)
				w.replay(scenarios[name], exchanges)
			})
		})
	}
}

func readRecording(t *testing.T, file string) (exchanges []exchange) {
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	for line := range bytes.Lines(data) {
		var e exchange
		require.NoError(t, json.Unmarshal(line, &e))
		for i, param := range e.Params {
			if n, ok := param.(float64); ok {
				e.Params[i] = int(n)
			}
		}
		exchanges = append(exchanges, e)
	}
	return exchanges
}

var stateFields = regexp.MustCompile(`&lt;STATE&gt;\d+&lt;/STATE&gt;(\n&lt;LCM_STATE&gt;\d+)?`)

func (w world) replay(s scenario, exchanges []exchange) {
	// The recorder polled every 35 ms, so it can miss a state only between lines this close.
	const brief, lcmInit = 0.1, "&lt;STATE&gt;3&lt;/STATE&gt;\n&lt;LCM_STATE&gt;0"
	for line, e := range exchanges {
		if setUp, ok := s.interim[line]; ok {
			setUp(w)
		}
		if f, ok := s.failures[line]; ok {
			w.FailNext(f.step, f.text)
		}
		if s.incomparable[line] != "" {
			continue
		}
		want, got := masked(e.Response), masked(w.post(e.Method, e.Params...))
		first, wanted := stateFields.FindString(got), stateFields.FindString(want)
		for got != want && strings.HasSuffix(e.Method, ".info") && len(w.events) > 0 {
			if state := stateFields.FindString(got); state != first && (state == wanted || state != lcmInit && e.T-exchanges[line-1].T > brief) {
				break
			}
			time.Sleep(time.Until(w.events[0].due))
			got = masked(w.post(e.Method, e.Params...))
		}
		require.Equal(w.t, want, got, "line %d: %s %v", line, e.Method, e.Params[1:])
	}
}
