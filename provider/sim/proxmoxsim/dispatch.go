package proxmoxsim

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// route is an endpoint of the API.
type route struct {
	path     string
	segments []string
	// protected endpoints occupy one of the node's few privileged workers.
	protected bool
	// needs is a path and the privileges of which the caller must hold one, or empty.
	needs   []string
	params  config.Schema
	handler func(r *call) any
}

// call is a request on its way through a handler.
type call struct {
	*proc
	method, path string
	route        *route
	params       url.Values
	// args holds the parameters, with lists joined by commas, and the variables of the path.
	args   config.Settings
	vmid   int
	upload *payload
	// entry is the node that received the request, and node the one that serves it.
	entry *node
}

func (r *call) resolve() {
	segments := strings.Split(strings.Trim(r.path, "/"), "/")
	index := slices.IndexFunc(routes()[r.method], func(rt *route) bool { return rt.matches(segments) })
	if index < 0 {
		return
	}
	r.route, r.args = routes()[r.method][index], config.Settings{}
	for i, name := range r.route.segments {
		if takesSlashes(name) {
			r.args[strings.Trim(name, "{}")] = strings.Join(segments[i:], "/")
		} else if name[0] == '{' {
			r.args[strings.Trim(name, "{}")] = segments[i]
		}
	}
}

// takesSlashes reports whether a variable at the end of a route takes the rest of the path.
func takesSlashes(segment string) bool { return segment == "{volume}" || segment == "{cidr}" }

func (rt *route) matches(segments []string) bool {
	n := len(rt.segments)
	if len(segments) < n || (len(segments) > n && !takesSlashes(rt.segments[n-1])) {
		return false
	}
	for i, want := range rt.segments {
		if want[0] != '{' && want != segments[i] {
			return false
		}
	}
	return true
}

func (r *call) notImplementedIf(missing bool) {
	if missing {
		panic(&Error{Status: http.StatusNotImplemented, Message: "Method '" + r.method + " " + r.path + "' not implemented"})
	}
}

// dispatch checks a call in the server's order and runs it. Only calls that came over HTTP
// queue for a worker.
func (r *call) dispatch(queue bool) any {
	r.notImplementedIf(r.route == nil)
	if needs := r.route.needs; len(needs) > 0 {
		path := needs[0]
		for name, value := range r.args {
			path = strings.ReplaceAll(path, "{"+name+"}", value)
		}
		// The server refuses an upload unread, and takes the rest of a large one for a broken request.
		if r.upload != nil && r.upload.size > MiB && !r.can(path, needs[1]) {
			panic(&Error{Status: http.StatusBadRequest, Message: "bad request"})
		}
		r.need(path, needs[1:]...)
	}
	r.entry, r.lxc = r.node, strings.HasPrefix(r.route.path, "/nodes/{node}/lxc")
	if name := r.args["node"]; r.route.segments[0] == "nodes" && name != "" && name != "localhost" {
		r.node = r.cluster.nodes.find(name)
		dieIf(r.node == nil, "hostname lookup '%[1]s' failed - failed to get address info for: %[1]s: Temporary failure in name resolution", name)
		if r.node.down {
			r.sleep(authDelay)
			panic(&Error{Status: 595, Message: "No route to host"})
		}
	}
	if queue && r.route.protected {
		w, release := r.node.workers.Request(true)
		defer release()
		if !w.Granted {
			r.wait(w.Ready, forever)
		}
	}
	r.validate()
	dieIf(r.method != http.MethodGet && r.path != "/access/ticket" && !r.cluster.nodes.quorate(), "cluster not ready - no quorum?")
	r.reportToReferee()
	synchronous := r.fault.Synchronous
	data := r.route.handler(r)
	if t, isTask := data.(*task); isTask && synchronous {
		r.await(t)
		return nil
	}
	return data
}

func (r *call) validate() {
	values := maps.Clone(r.params)
	for name, value := range r.args {
		badParamIf(values.Has(name) && values.Get(name) != value, name, "duplicate parameter (already defined in URI) with conflicting values!")
		values.Set(name, value)
	}
	badParams(r.route.params.Check(values, r.cluster.version))
	for name, list := range values {
		r.args[name] = strings.Join(list, ",")
	}
	r.vmid = r.args.Number("vmid", 0)
}

// rootOnly refuses options that not even root's own tokens may use.
func (r *call) rootOnly(names ...string) {
	for _, name := range names {
		badParamIf(r.args[name] != "" && r.args[name] != "0" && r.user != rootUser, name, "Only root may use this option.")
	}
}

// invoke calls the API from inside the cluster.
func (p *proc) invoke(method, path string, params config.Settings) any {
	inner := *p
	r := &call{proc: &inner, method: method, path: path, params: url.Values{}}
	r.node = p.cluster.nodes.entry("")
	dieIf(r.node == nil, "every node is down")
	for name, value := range params {
		r.params.Set(name, value)
	}
	r.resolve()
	return r.dispatch(false)
}

func (nodes nodeList) entry(host string) *node {
	named := nodes.find(host[:strings.IndexAny(host+".", ".:")])
	for _, n := range nodes {
		if !n.down && (named == nil || named == n) {
			return n
		}
	}
	return nil
}
