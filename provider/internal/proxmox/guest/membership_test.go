package guest

import (
	"testing"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

func TestPoolPlan(t *testing.T) {
	checkPlans(t, stoppedVM, (*State).PlanPool, []planCase[*State]{
		{name: "no pool"},
		{name: "as declared", given: func(s *State) { s.Pool, s.Spec.Pool = "dev", "dev" }},
		{name: "join", given: func(s *State) { s.Spec.Pool = "dev" }, steps: []string{"join pool dev"}},
		{name: "change", given: func(s *State) { s.Pool, s.Spec.Pool = "dev", "prod" }, steps: []string{"join pool prod"}},
		{name: "dropped", given: func(s *State) { s.Pool, s.record.Applied["pool"] = "dev", "" }, steps: []string{"leave pool dev"}},
		{name: "joined by hand", given: func(s *State) { s.Pool = "dev" }},
		{name: "ignored", given: func(s *State) { s.Spec.Pool, s.Spec.Unmanaged = "dev", input.Paths{"pool"} }},
	})
}
