package cloudinit

import "slices"

// SingleDocument returns the user data for a data source that has no vendor data, or ""
// if there is nothing to say. It joins VendorData, the account fields and UserData, of which
// the later win. Keys, host name and network are left to the data source's own fields.
func (s Seed) SingleDocument() (string, error) {
	documents, err := s.rankedDocuments()
	return joined(documents), err
}

// rankedDocuments returns the parts of [Seed.SingleDocument].
func (s Seed) rankedDocuments() ([]string, error) {
	s = s.canonical()
	if header := headerOf(s.UserData); s.UserData != "" && !isMIME(s.UserData) && (header == "" || header == headerPowerShell) {
		return []string{s.UserData}, nil // It is for another program than cloud-init, which reads no MIME message.
	}
	config, err := s.cloudConfig()
	if err != nil {
		return nil, err
	}
	var own string
	if len(config.Content) > 0 {
		own, err = renderCloudConfig(config)
		if err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc([]string{s.VendorData, own, s.UserData}, func(d string) bool { return d == "" }), nil
}

func joined(documents []string) string {
	switch len(documents) {
	case 0:
		return ""
	case 1:
		return documents[0]
	default:
		return multipartOf(documents...)
	}
}
