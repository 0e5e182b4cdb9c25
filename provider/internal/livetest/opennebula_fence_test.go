package livetest

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// oneObject is a VM, an image or a template.
type oneObject struct {
	kind string
	id   int
}

// oneMakers holds the kind of object whose id each of these methods returns.
var oneMakers = map[string]string{
	"vm.allocate": "vm", "template.instantiate": "vm", "template.allocate": "template",
	"image.allocate": "image", "image.clone": "image", "vm.disksaveas": "image",
}

// oneFence notes the objects that a test makes, and lets no write through to any other.
type oneFence struct {
	next http.RoundTripper

	mu     sync.Mutex
	made   []oneObject
	writes []string
}

func (f *oneFence) RoundTrip(req *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return nil, err
	}
	var call struct {
		Method string `xml:"methodName"`
		Ints   []int  `xml:"params>param>value>int"`
	}
	if err := xml.Unmarshal(body, &call); err != nil {
		return nil, err
	}
	method := strings.TrimPrefix(call.Method, "one.")
	if err := f.admit(method, call.Ints); err != nil {
		return nil, err
	}
	req = req.Clone(req.Context())
	req.Body = io.NopCloser(bytes.NewReader(body))
	resp, err := f.next.RoundTrip(req)
	if err != nil || oneMakers[method] == "" {
		return resp, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	if value, err := oneReply(body); err == nil {
		id, _ := strconv.Atoi(value)
		f.mu.Lock()
		defer f.mu.Unlock()
		f.made = append(f.made, oneObject{oneMakers[method], id})
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, nil
}

// admit relies on the first number of any write being the id of its object.
func (f *oneFence) admit(method string, numbers []int) error {
	kind, verb, _ := strings.Cut(method, ".")
	if strings.HasPrefix(verb, "info") || method == "system.version" || method == "system.config" {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.writes = append(f.writes, fmt.Sprint(method, numbers))
	if (verb == "allocate" && oneMakers[method] != "") || (len(numbers) > 0 && slices.Contains(f.made, oneObject{kind, numbers[0]})) {
		return nil
	}
	return fmt.Errorf("the test did not make the object of %s %v", method, numbers)
}

func (f *oneFence) objects() []oneObject {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.made)
}

func (f *oneFence) written() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.writes)
}

func TestTheFenceAdmitsWritesOnlyToWhatTheTestMade(t *testing.T) {
	fence := &oneFence{made: []oneObject{{"vm", 7}}}
	require.NoError(t, fence.admit("vm.action", []int{7}))
	require.NoError(t, fence.admit("vm.info", []int{8}))
	require.Error(t, fence.admit("vm.action", []int{8}))
	require.Error(t, fence.admit("image.delete", []int{7}))
	require.Error(t, fence.admit("user.allocate", nil))
}
