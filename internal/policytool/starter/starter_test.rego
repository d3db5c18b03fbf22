# Run these with: postern policy test
package starter_test

import data.postern.testing

test_dropping_is_refused if "no-drop" in testing.denied_by(testing.call("drop_database", {"name": "shop"}))

test_other_tools_pass if not "no-drop" in testing.denied_by(testing.call("search", {"text": "shop"}))
