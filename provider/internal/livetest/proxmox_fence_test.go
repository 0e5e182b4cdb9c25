package livetest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// vmidFence is the network of one test. It refuses a write that names a VMID outside
// the test's share, whatever the provider may get wrong, and notes what was written.
type vmidFence struct {
	next  http.RoundTripper
	first int
	// extra is how many VMIDs the share has beyond the usual number.
	extra int

	mu      sync.Mutex
	log     []string
	uploads []string
	// trap runs once, when the first write whose path ends in trapPath has been answered.
	trapPath string
	trap     func()
}

var (
	vmidInPath   = regexp.MustCompile(`(?:/qemu/|/lxc/|/resources/(?:vm|ct):|/content/.*\b(?:vm|base|subvol|basevol|vzdump-\w+)-|:backup/(?:vm|ct)/)(\d+)`)
	uploadedName = regexp.MustCompile(`filename="([^"]+)"`)
)

func (f *vmidFence) last() int { return f.first + vmidsPerTest + f.extra - 1 }

func (f *vmidFence) holds(vmid int) bool { return vmid >= f.first && vmid <= f.last() }

func (f *vmidFence) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet || strings.HasSuffix(r.URL.Path, "/access/ticket") {
		return f.next.RoundTrip(r)
	}
	var body []byte
	if r.Body != nil {
		var err error
		body, err = io.ReadAll(r.Body)
		_ = r.Body.Close()
		if err != nil {
			return nil, err
		}
	}
	r = r.Clone(r.Context())
	r.Body = http.NoBody
	if len(body) > 0 {
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	form, err := f.admit(r, body)
	if err != nil {
		return nil, err
	}
	resp, err := f.next.RoundTrip(r)
	outcome := fmt.Sprint(err)
	if err == nil {
		outcome = resp.Status
	}
	form.Del("digest")
	f.mu.Lock()
	f.log = append(f.log, fmt.Sprintf("%s %s %s %.200q -> %s", time.Now().Format("15:04:05.0"), r.Method, r.URL.Path, form, outcome))
	trap := func() {}
	if f.trap != nil && strings.HasSuffix(r.URL.Path, f.trapPath) {
		trap, f.trap = f.trap, nil
	}
	f.mu.Unlock()
	trap()
	return resp, err
}

// admit returns the parameters of a write that may pass.
func (f *vmidFence) admit(r *http.Request, body []byte) (url.Values, error) {
	if name := uploadedName.FindSubmatch(body); name != nil && strings.HasSuffix(r.URL.Path, "/upload") {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.uploads = append(f.uploads, string(name[1]))
		return url.Values{"filename": {string(name[1])}}, nil
	}
	form, err := writeParameters(r, body)
	if err != nil {
		return nil, err
	}
	named := slices.Concat(form["vmid"], form["newid"], form["target-vmid"], form["sid"], strings.Split(form.Get("vms"), ","))
	if m := vmidInPath.FindStringSubmatch(r.URL.Path); m != nil {
		named = append(named, m[1])
	}
	for _, text := range named {
		if vmid, _ := strconv.Atoi(strings.TrimPrefix(text, "vm:")); text != "" && !f.holds(vmid) {
			return nil, fmt.Errorf("%s %s names VMID %s, which is not this test's", r.Method, r.URL.Path, text)
		}
	}
	return form, nil
}

func writeParameters(r *http.Request, body []byte) (url.Values, error) {
	if len(body) == 0 || !strings.Contains(r.Header.Get("Content-Type"), "json") {
		return url.ParseQuery(r.URL.RawQuery + "&" + string(body))
	}
	var object apiRow
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	form, err := r.URL.Query(), decoder.Decode(&object)
	for name := range object {
		form.Set(name, object.text(name))
	}
	return form, err
}

// after arranges for do to run when the next write to a path with that ending has been answered.
func (f *vmidFence) after(ending string, do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.trapPath, f.trap = ending, do
}

// written returns a line for each write so far.
func (f *vmidFence) written() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.log)
}

// uploaded reports whether a volume is a file that this test sent.
func (f *vmidFence) uploaded(volume string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Contains(f.uploads, volume[strings.LastIndex(volume, "/")+1:])
}
