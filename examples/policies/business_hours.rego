# Changes are made Monday to Friday, from 09:00 until 17:00, in the configuration's timezone.
package postern.request

deny contains {"rule": "business-hours", "message": "Changes are made Monday to Friday, 09:00 to 17:00."} if {
	input.action.risk != "read"
	not _in_business_hours
}

_in_business_hours if {
	not input.time.weekday in {"Saturday", "Sunday"}
	input.time.minute_of_day >= 9 * 60
	input.time.minute_of_day < 17 * 60
}
