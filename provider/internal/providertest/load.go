package providertest

import "github.com/pulumivirt/pulumi-virt/provider/internal/referee"

// Load puts a resource into state, as `pulumi stack import` does.
func (s *Stack) Load(name string, stored Stored) {
	stored.needs = stored.Resource.needs()
	s.begin(false).store(name, &stored)
}

// MadeAs tells the referee that a resource to be loaded is one whose earlier writes it has seen.
func (s Stored) MadeAs(resource *referee.Resource) Stored {
	s.judged = resource
	return s
}
