package providertest

// Load puts a resource into state, as `pulumi stack import` does.
func (s *Stack) Load(name string, stored Stored) {
	stored.needs = stored.Resource.needs()
	s.begin(false).store(name, &stored)
}
