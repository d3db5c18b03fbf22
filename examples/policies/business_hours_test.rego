package examples.business_hours_test

import data.postern.testing

refused(risk, weekday, minute) if {
	changes := {"action": {"risk": risk}, "time": {"weekday": weekday, "minute_of_day": minute}}
	"business-hours" in testing.denied_by(testing.call_with("deploy", {}, changes))
}

test_the_first_and_last_minute if {
	not refused("write", "Monday", 540)
	not refused("write", "Friday", 1019)
}

test_the_minutes_outside if {
	refused("write", "Monday", 539)
	refused("write", "Friday", 1020)
}

test_the_weekend if refused("write", "Sunday", 720)

test_reading_is_always_allowed if not refused("read", "Sunday", 0)
