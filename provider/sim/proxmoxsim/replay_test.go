package proxmoxsim_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// exchange is a request to a real Proxmox VE server, and its reply.
type exchange struct {
	T, DT                                    float64
	Method, Path, Reason, As, Note, Encoding string
	Params                                   map[string]any
	Status                                   int
	Body                                     any

	line int
	// rawBody replaces the form that Params would make.
	rawBody string
	fault   proxmoxsim.Fault
	done    chan struct{}
}

// replay sends a recording to a simulator, at the recorded pace.
type replay struct {
	world
	script script
	tokens params
	// same pairs recorded task ids and checksums with the simulator's.
	same sync.Map
	// firstTask is when the recording began, which tells its tasks from those of earlier ones.
	firstTask float64
	// onlyStages is set if the recording is played for what it leaves behind.
	onlyStages bool
	// newToken is the last API token that the server has shown.
	newToken string
}

// TestRecordedExchangesReplay compares statuses, error texts, exit statuses, configurations,
// pending changes, power states, volume lists and task lists. Not compared are statistics, the
// wording of task logs, generated values, the state of a task in its first second, and the
// exchanges that the scripts list.
func TestRecordedExchangesReplay(t *testing.T) {
	replayAll(t, "recorded/*.jsonl", "8.4", recordedCluster, scripts)
}

func replayAll(t *testing.T, pattern, version string, cluster func(name string) *proxmoxsim.Spec, scripts map[string]script) {
	t.Helper()
	files, err := filepath.Glob("../../../../shared/proxmox/" + pattern)
	require.NoError(t, err)
	if len(files) == 0 {
		t.Skipf("../shared/proxmox/%s is absent", filepath.Dir(pattern))
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".jsonl")
		t.Run(name, func(t *testing.T) {
			simulate(t, proxmoxsim.Options{Version: version, Spec: cluster(name)}, func(t *testing.T, w world) {
				r := &replay{world: w, script: scripts[name]}
				r.tokens = recordedTokens(w, version)
				for _, earlier := range r.script.follows {
					(&replay{world: w, tokens: r.tokens, onlyStages: true}).run(readRecording(t, filepath.Join(filepath.Dir(file), earlier+".jsonl")))
				}
				exchanges := readRecording(t, file)
				r.run(exchanges)
				t.Logf("%d exchanges, %d of them not compared", len(exchanges), len(r.script.skip))
			})
		})
	}
}

func readRecording(t *testing.T, file string) (exchanges []*exchange) {
	t.Helper()
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	for line := range bytes.Lines(data) {
		e := &exchange{line: len(exchanges) + 1, done: make(chan struct{})}
		require.NoError(t, json.Unmarshal(line, e))
		exchanges = append(exchanges, e)
	}
	return exchanges
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// run sends each request once those that had been answered by then have been answered here too.
func (r *replay) run(exchanges []*exchange) {
	r.Intercept(func(request proxmoxsim.Request) proxmoxsim.Fault {
		fault, _ := r.same.LoadAndDelete(request.Method + request.Path)
		chosen, _ := fault.(proxmoxsim.Fault)
		return chosen
	})
	start := time.Now()
	for i, e := range exchanges {
		for _, earlier := range exchanges[:i] {
			if earlier.T+earlier.DT <= e.T+0.002 {
				<-earlier.done
			}
		}
		if early := time.Until(start.Add(seconds(e.T))); early > 0 {
			time.Sleep(early)
		} else {
			start = start.Add(-early)
		}
		if stage := r.script.before[e.line]; stage != nil {
			stage(r, e)
		}
		r.same.Store(e.Method+e.Path, e.fault)
		go func() {
			defer close(e.done)
			r.play(e)
		}()
		time.Sleep(time.Microsecond)
	}
	for _, e := range exchanges {
		<-e.done
	}
}

var (
	upid      = regexp.MustCompile(`UPID:\w+:\w+:\w+:(\w+):(\w+:[^:]*):[^:]+:`)
	checksum  = regexp.MustCompile(`[0-9a-f]{64}`)
	generated = regexp.MustCompile(`BC:24:11(:[0-9A-F]{2}){3}|bc:24:11(:[0-9a-f]{2}){3}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{40}\b|pveupload-\w+|TOKEN-SECRET|"next-run":\d+|creation-qemu=[^"]+|i440fx-[\d.]+|\+pve\d|fe80::[0-9a-f:]+|\S+ \w+ -1 librbd`)
)

func (r *replay) translate(text string) string {
	ours := func(recorded string) string {
		if value, found := r.same.Load(recorded); found {
			return value.(string)
		}
		return recorded
	}
	text = ours(text)
	text = archiveName.ReplaceAllStringFunc(text, ours)
	return checksum.ReplaceAllStringFunc(upid.ReplaceAllStringFunc(text, ours), ours)
}

func field(value any, name string) any {
	object, _ := value.(map[string]any)
	return object[name]
}

func (r *replay) play(e *exchange) {
	want := field(e.Body, "data")
	got := r.send(e)
	for i := 0; field(want, "exitstatus") != nil && field(field(got.Body, "data"), "status") == "running" && i < 300; i++ {
		time.Sleep(10 * time.Millisecond)
		got = r.send(e)
	}
	if recorded, ok := want.(string); ok && upid.MatchString(recorded) {
		r.same.Store(recorded, fmt.Sprint(field(got.Body, "data")))
		if r.firstTask == 0 {
			started, _ := strconv.ParseInt(upid.FindStringSubmatch(recorded)[1], 16, 64)
			r.firstTask = float64(started)
		}
	}
	if token := field(got.Body, "data"); field(token, "value") != nil && strings.Contains(e.Path, "/token/") {
		r.newToken = fmt.Sprint(field(token, "full-tokenid"), "=", field(token, "value"))
	}
	if e.Path == "/cluster/sdn/lock" && want != nil {
		r.same.Store(want, field(got.Body, "data"))
	}
	if strings.HasSuffix(e.Path, "/tasks") {
		r.pairTasks(want, field(got.Body, "data"))
	}
	if e.Params["content"] == "backup" || strings.HasSuffix(e.Path, "/prunebackups") {
		r.pairBackups(want, field(got.Body, "data"))
	}
	if r.onlyStages || e.Status == 0 || r.script.skip[e.line] != "" || (field(want, "status") == "running" && r.isYoung(field(want, "upid"))) {
		return
	}
	where := fmt.Sprintf("line %d: %s %s", e.line, e.Method, e.Path)
	assert.Equal(r.t, r.translate(r.essence(e, e, r.firstTask)), r.essence(e, got, 0), where)
}

func (r *replay) isYoung(recorded any) bool {
	return recorded != nil && slices.ContainsFunc(r.Tasks(), func(task proxmoxsim.Task) bool {
		return task.UPID == r.translate(recorded.(string)) && time.Since(task.Start) < time.Second
	})
}

// pairTasks learns the ids of tasks that the server started by itself.
func (r *replay) pairTasks(recorded, ours any) {
	for _, row := range recorded.([]any) {
		for _, other := range ours.([]any) {
			if field(row, "type") == field(other, "type") && field(row, "status") == field(other, "status") {
				r.same.LoadOrStore(field(row, "upid"), field(other, "upid"))
			}
		}
	}
}

func (r *replay) isNoStranger(row any) bool {
	return !slices.Contains(r.script.strangers, field(row, "vmid").(float64))
}

// essence is what is compared of a reply.
func (r *replay) essence(e, reply *exchange, since float64) string {
	data := field(reply.Body, "data")
	switch {
	case reply.Status != http.StatusOK:
		data = reply.Body
		if field(data, "message") != nil {
			data = []any{strings.TrimSpace(field(data, "message").(string)), field(data, "errors")}
		}
	case e.Path == "/access/ticket":
		data = pick(data, "username")
	case isConfiguration(e.Path):
		data = unordered(data)
	case strings.HasSuffix(e.Path, "/network"):
		data = rows(data, nil, "iface", "type")
	case strings.HasSuffix(e.Path, "/log"), e.Path == "/nodes/pve1/qemu/999":
		data = fmt.Sprintf("%T", data)
	case strings.Contains(e.Path, "/tasks/"):
		data = pick(data, "status", "exitstatus", "type", "id", "user", "tokenid")
	case strings.HasSuffix(e.Path, "/tasks"):
		ours := func(row any) bool {
			vmid, _ := strconv.ParseFloat(fmt.Sprint(field(row, "id")), 64)
			return field(row, "starttime").(float64) >= since && !slices.Contains(r.script.strangers, vmid)
		}
		data = rows(data, ours, "type", "id", "status", "user", "tokenid")
	case strings.HasSuffix(e.Path, "/not-backed-up"):
		data = rows(data, r.isNoStranger, "vmid", "type", "name")
	case strings.HasSuffix(e.Path, "/status/current"):
		data = pick(data, "status", "qmpstatus", "lock", "name", "ha", "maxmem", "cpus")
	case e.Path == "/cluster/resources", e.Method == http.MethodGet && (e.Path == "/nodes/pve1/qemu" || e.Path == "/nodes/pve1/lxc"):
		data = rows(data, r.isNoStranger, append([]string{"vmid", "lock", "pool", "tags"}, r.script.sampled[e.line]...)...)
	case strings.HasSuffix(e.Path, "/network-get-interfaces"):
		data = interfaces(data)
	case strings.HasSuffix(e.Path, "/interfaces"):
		data = rows(data, func(row any) bool { return field(row, "name") != "lo" }, "name", "hwaddr", "hardware-address", "inet")
	case e.Method == http.MethodGet && (strings.HasSuffix(e.Path, "/pending") || strings.HasSuffix(e.Path, "/cloudinit")):
		data = rows(data, nil, "key", "value", "pending", "delete")
	default:
		data = storageEssence(e, data)
	}
	text, _ := json.Marshal(data)
	return generated.ReplaceAllString(upid.ReplaceAllString(fmt.Sprint(reply.Status, " ", reply.Reason, " ", string(text)), "task $2"), "*")
}

// storageEssence is essence for nodes, storages and their content.
func storageEssence(e *exchange, data any) any {
	switch {
	case e.Path == "/version":
		data = pick(data, "release")
	case strings.HasPrefix(e.Path, "/nodes/pve1/storage/st") && strings.HasSuffix(e.Path, "/status"):
		data = pick(unordered(data), "type", "content", "active", "enabled", "shared")
	case e.Path == "/nodes", e.Path == "/nodes/pve1/storage":
		data = rows(data, nil, "node", "status", "storage", "type", "shared", "active")
	case e.Params["content"] == "backup":
		data = rows(data, nil, "volid", "format", "content", "vmid", "subtype", "notes", "protected")
	case strings.HasSuffix(e.Path, "/prunebackups"):
		data = rows(data, nil, "volid", "mark", "type", "vmid")
	case strings.Contains(e.Path, "vzdump-lxc-") && e.Method == http.MethodGet:
		data = pick(data, "format", "path", "notes", "protected") // The simulator has no files whose size it could tell.
	case strings.HasSuffix(e.Path, "/extractconfig"):
		data = strings.Split(fmt.Sprint(data), "\n")
	case strings.Contains(e.Path, "/content/") && e.Method == http.MethodGet:
		data = pick(data, "format", "path", "size")
	case e.Method == http.MethodGet && strings.HasSuffix(e.Path, "/content"):
		data = rows(data, nil, "volid", "size", "approximate-size", "format", "content", "vmid", "name", "parent")
	}
	return data
}

func interfaces(data any) (described []string) {
	list, _ := field(data, "result").([]any)
	for _, nic := range list {
		described = append(described, fmt.Sprint(pick(nic, "name", "hardware-address"), rows(field(nic, "ip-addresses"), nil, "ip-address", "ip-address-type", "prefix")))
	}
	return described
}

func pick(row any, names ...string) (text string) {
	for _, name := range names {
		if value := field(row, name); value != nil {
			encoded, _ := json.Marshal(value)
			text += name + "=" + string(encoded) + " "
		}
	}
	return text
}

func rows(data any, keep func(any) bool, names ...string) (picked []string) {
	list, _ := data.([]any)
	for _, row := range list {
		if keep == nil || keep(row) {
			picked = append(picked, pick(row, names...))
		}
	}
	slices.Sort(picked)
	return picked
}

func (r *replay) send(e *exchange) *exchange {
	form := url.Values{}
	for name, value := range e.Params {
		if number, isNumber := value.(float64); isNumber {
			value = strconv.FormatFloat(number, 'f', -1, 64)
		}
		values, isList := value.([]any)
		if !isList {
			values = []any{value}
		}
		for _, one := range values {
			form.Add(name, r.translate(fmt.Sprint(one)))
		}
	}
	path, err := url.PathUnescape(e.Path)
	assert.NoError(r.t, err)
	target := url.URL{Scheme: "https", Host: "pve1:8006", Path: "/api2/json" + r.translate(path)}
	body, kind := []byte(e.rawBody), "application/x-www-form-urlencoded"
	switch {
	case e.rawBody != "":
	case strings.HasSuffix(e.Path, "/upload"):
		body, kind = uploadBody(form, recordedFile(e.Note))
	case e.Encoding == "json":
		body, _ = json.Marshal(e.Params)
		kind = "application/json"
	case e.Method == http.MethodGet || e.Method == http.MethodDelete:
		target.RawQuery = form.Encode()
	default:
		body = []byte(form.Encode())
	}
	request, _ := http.NewRequest(e.Method, target.String(), bytes.NewReader(body))
	request.Header.Set("Content-Type", kind)
	if e.As != "none" {
		request.Header.Set("Authorization", "PVEAPIToken="+r.tokens[e.As])
	}
	response, err := r.Transport().RoundTrip(request)
	if !assert.NoError(r.t, err) {
		return &exchange{}
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	reply := &exchange{Status: response.StatusCode, Reason: response.Status[4:]}
	if json.Unmarshal(text, &reply.Body) != nil {
		reply.Body = string(text)
	}
	return reply
}

func uploadBody(form url.Values, file []byte) (body []byte, kind string) {
	var buffer bytes.Buffer
	parts := multipart.NewWriter(&buffer)
	for _, name := range []string{"content", "checksum-algorithm", "checksum"} {
		if form.Has(name) {
			_ = parts.WriteField(name, form.Get(name))
		}
	}
	part, _ := parts.CreateFormFile("filename", form.Get("filename"))
	_, _ = part.Write(file)
	_ = parts.Close()
	return buffer.Bytes(), parts.FormDataContentType()
}
