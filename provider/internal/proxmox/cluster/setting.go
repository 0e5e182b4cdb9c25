package cluster

// Setting is one declared value, in the server's spelling.
type Setting struct {
	Path string
	Location
	Value string
	// Default is what an unset location means.
	Default string
	// Same compares a declared value with an observed one. Nil compares the text.
	Same func(declared, observed string) bool
}

// Matches reports whether a config has the setting's value, by meaning.
func (s Setting) Matches(c Config) bool {
	observed, ok := c.Get(s.Location)
	if !ok {
		observed = s.Default
	}
	return s.Means(observed)
}

func (s Setting) Means(observed string) bool {
	return s.Value == observed || (s.Same != nil && s.Same(s.Value, observed))
}
