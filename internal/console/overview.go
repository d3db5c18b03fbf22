package console

var overviewView = mustView("overview.html")

func (c *Console) addOverview() {
	c.addSection(section{Title: "Overview", Path: home, Icon: "M4 4h7v9H4zM15 4h5v5h-5zM15 13h5v7h-5zM4 17h7v3H4z"})
	c.handle("GET "+home, (*visit).overview)
	c.handle("POST "+home+"/switch", (*visit).turnSwitch)
}

func (v *visit) overview() error {
	return v.show(overviewView, v.Policy.Current().Revision())
}

func (v *visit) turnSwitch() error {
	off := v.field("to") != "on"
	if err := v.Store.SetOff(v.ctx, off); err != nil {
		return err
	}
	v.Guard.Recheck()
	if off {
		return v.done(home, "Postern is switched off. Tokens and grants are kept.")
	}
	return v.done(home, "Postern is on. Clients carry on with the tokens that they had.")
}
