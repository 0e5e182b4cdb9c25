package livetest

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/kolo/xmlrpc"
	"github.com/stretchr/testify/require"
)

// The numbers of the states that the tests look for. That of an active VM is 300 plus its LCM_STATE.
const (
	onePending    = 1
	oneHold       = 2
	oneStopped    = 4
	oneSuspended  = 5
	oneDone       = 6
	onePoweroff   = 8
	oneUndeployed = 9
	oneRunning    = 303
)

var errOneMissing = errors.New("no such object")

// oneNode is an element of a document. It shares no code with the driver, so that the two can disagree.
type oneNode struct {
	XMLName  xml.Name
	Text     string    `xml:",chardata"`
	Children []oneNode `xml:",any"`
}

func (n oneNode) all(path string) (found []oneNode) {
	name, rest, deeper := strings.Cut(path, "/")
	for _, child := range n.Children {
		if child.XMLName.Local == name && deeper {
			found = append(found, child.all(rest)...)
		} else if child.XMLName.Local == name {
			found = append(found, child)
		}
	}
	return found
}

// texts lists the value of every element at path.
func (n oneNode) texts(path string) (texts []string) {
	for _, found := range n.all(path) {
		texts = append(texts, found.Text)
	}
	return texts
}

func (n oneNode) text(path string) string { return strings.Join(n.texts(path), " ") }

func (n oneNode) number(path string) int {
	number, _ := strconv.Atoi(n.text(path))
	return number
}

// where returns the element at path whose key has the value, or an empty one.
func (n oneNode) where(path, key, value string) oneNode {
	for _, found := range n.all(path) {
		if found.text(key) == value {
			return found
		}
	}
	return oneNode{}
}

func (n oneNode) disk(target string) oneNode { return n.where("TEMPLATE/DISK", "TARGET", target) }
func (n oneNode) nic(network string) oneNode { return n.where("TEMPLATE/NIC", "NETWORK", network) }

func (n oneNode) state() int {
	if n.number("STATE") == oneRunning/100 {
		return n.number("STATE")*100 + n.number("LCM_STATE")
	}
	return n.number("STATE")
}

// place is the VM's latest history record.
func (n oneNode) place() (latest oneNode) {
	for _, record := range n.all("HISTORY_RECORDS/HISTORY") {
		if record.number("SEQ") >= latest.number("SEQ") {
			latest = record
		}
	}
	return latest
}

func oneReply(body []byte) (string, error) {
	var values []any
	if err := errors.Join(xmlrpc.Response(body).Err(), xmlrpc.Response(body).Unmarshal(&values)); err != nil || len(values) < 3 {
		return "", fmt.Errorf("not a reply of OpenNebula: %.300s", body)
	}
	switch {
	case values[0] == true:
		return fmt.Sprint(values[1]), nil
	case fmt.Sprint(values[2]) == "1024":
		return "", errOneMissing
	}
	return "", fmt.Errorf("%v", values[1])
}

// call makes a call as the administrator.
func (w *one) call(method string, args ...any) (string, error) {
	body, err := xmlrpc.EncodeMethodCall("one."+method, append([]any{w.admin.name + ":" + w.admin.password}, args...)...)
	if err != nil {
		return "", err
	}
	// The test's own context has ended by the time that it cleans up.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.endpoint, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	req.Header.Set("Content-Type", "text/xml")
	resp, err := w.fence.RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(resp.Body)
	if err != nil {
		return "", err
	}
	return oneReply(body)
}

// byHand makes a write that must succeed, and returns the id that it answers with.
func (w *one) byHand(method string, args ...any) int {
	w.t.Helper()
	value, err := w.call(method, args...)
	require.NoError(w.t, err)
	id, err := strconv.Atoi(value)
	require.NoError(w.t, err)
	return id
}

func (w *one) read(method string, args ...any) (doc oneNode) {
	w.t.Helper()
	value, err := w.call(method, args...)
	if !errors.Is(err, errOneMissing) {
		require.NoError(w.t, err)
		require.NoError(w.t, xml.Unmarshal([]byte(value), &doc))
	}
	return doc
}

func (w *one) await(what string, done func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(5 * time.Minute); !done(); time.Sleep(300 * time.Millisecond) {
		require.True(w.t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

// act sends an action by hand, and waits for the state that it leads to.
func (w *one) act(id int, action string, state int) {
	w.t.Helper()
	w.byHand("vm.action", action, id)
	w.await(fmt.Sprintf("VM %d to reach state %d", id, state), func() bool { return w.read("vm.info", id).state() == state })
}
