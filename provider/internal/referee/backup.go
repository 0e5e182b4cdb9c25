package referee

// BackUpGuest notes that a backup of a guest begins.
func (a *Actor) BackUpGuest(g *Guest) {
	if a == nil {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	switch {
	case a.Verb == Look:
		a.breach("backed up %s", g)
	case a.Resource.Type == "Backup" && a.Inputs["vmId"] == g.id:
	case !a.owns(g):
		a.breach("backed up a stranger's %s", g)
	}
}

// ChangeBackup notes that the notes or the protection of a backup are about to be written.
func (a *Actor) ChangeBackup(v Volume) {
	if a == nil {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	if a.Verb == Look {
		a.breach("changed %s", v.Name)
	} else if !a.hasBackup(v) {
		a.breach("changed %s, which is not its own", v.Name)
	}
}

// hasBackup reports whether the resource took the backup, carries on with the create that did, or has imported it.
func (a *Actor) hasBackup(v Volume) bool {
	if a.Resource.Existing && a.Resource.outputs["volume"] == v.Name {
		return true
	}
	maker := v.Data.maker
	return maker != nil && (maker.Resource == a.Resource || maker.Resource.abandonedTo(a.Resource))
}

// freeBackup lets only the deletion of a Backup delete a backup, and only its own. A safety backup never goes.
func (a *Actor) freeBackup(v Volume) {
	if a.Resource.Type != "Backup" || a.Verb != Delete || !a.hasBackup(v) {
		a.breach("destroyed %s, which is not the backup of a resource that is being deleted", v.Name)
	}
}

// BackedUp notes that a protected backup holds some data.
func BackedUp(data *Data) {
	mu.Lock()
	defer mu.Unlock()
	data.backedUp = true
}

// needSafetyBackup fails the test if a Vm with safetyBackup destroys data that no protected backup holds.
// What an update has copied and never finished with is no data of the guest's yet.
func (a *Actor) needSafetyBackup(v Volume) {
	data := v.Data
	isDraft := data.maker != nil && data.maker.Verb == Update && !data.maker.succeeded
	if a.Inputs["safetyBackup"] != nil && !data.backedUp && !data.optedOut && !data.spent && !isDraft {
		a.breach("destroyed %s, of which there is no safety backup", v.Name)
	}
}
