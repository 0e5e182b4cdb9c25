package providertest

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
)

type operationKey struct{}

// withActor tells a simulator which operation sent a request. That puts the referee on in every test.
func withActor(req *http.Request) *http.Request {
	op, ok := req.Context().Value(operationKey{}).(*referee.Operation)
	if !ok {
		return req
	}
	return req.WithContext(referee.With(req.Context(), &referee.Actor{Operation: op, Gated: lifecycle.Permitted(req.Context())}))
}

// operation describes a call to the referee.
func (r *run) operation(verb referee.Verb, name string, stored *Stored) *referee.Operation {
	if r.preview {
		verb = referee.Look
	}
	op := &referee.Operation{
		Verb: verb, Name: name, Resource: r.judged(name, stored), Inputs: plainMap(stored.Checked),
		Neighbours: r.neighbours, Report: func(breach string) { r.t.Errorf("%s", breach) },
	}
	if r.shown != nil {
		shown := r.shown.Ops[name]
		op.Preview = &referee.Preview{Deletes: shown == "delete" || shown == "replace" || name != declaredName(name)}
		op.Preview.Warnings = r.shown.Warnings[declaredName(name)]
	}
	return op
}

// judged returns a resource as the referee knows it. One that no create of this stack has made was there before.
func (r *run) judged(name string, stored *Stored) *referee.Resource {
	r.mu.Lock()
	defer r.mu.Unlock()
	if stored.judged == nil {
		number, _, _ := strings.Cut(stored.ID, "-")
		id, _ := strconv.Atoi(number)
		stored.judged = referee.Adopt(kindOf(stored.Type), string(r.urn(name, stored.Type)), id)
	}
	return stored.judged
}

func kindOf(token string) string { return token[strings.LastIndex(token, ":")+1:] }

// neighbours lists the resources in state that are to stay.
func (r *run) neighbours() (all []*referee.Resource) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, stored := range r.state {
		if stored.judged != nil && !r.deletes(name) {
			all = append(all, stored.judged)
		}
	}
	return all
}

func plainMap(m property.Map) Props { return Plain(property.New(m)).(Props) }
