// No form is sent by a button that its presser cannot have seen. The style sheet's "settle"
// animation blocks presses after a page loads; this starts it again whenever buttons change.
const settling = () => document.body.getAnimations().some(animation => animation.playState === 'running');
const settle = () => { for (const animation of document.body.getAnimations()) animation.currentTime = 0; };

// settleAfter makes a change, and settles if a button is then in view where the same button was not.
const settleAfter = change => {
  const buttons = () => [...document.querySelectorAll('form[method=post] button')].map(button => {
    const {x, y, bottom} = button.getBoundingClientRect();
    const fields = [...button.form.querySelectorAll('[type=hidden]'), button].map(field => field.value);
    return {x, y, inView: bottom > 0 && y < innerHeight, does: JSON.stringify([button.form.action, fields])};
  });
  const before = buttons();
  change();
  const wasThere = now => before.some(then => then.does === now.does && Math.hypot(then.x - now.x, then.y - now.y) < 8);
  if (buttons().some(now => now.inView && !wasThere(now))) settle();
};

// Presses in quick succession are one gesture, however many there are.
addEventListener('pointerdown', () => { if (settling()) settle(); });
// An ignored press must not take the focus, and with it the question, from a button that has asked.
addEventListener('mousedown', event => { if (settling() && document.activeElement.matches('[data-confirm]')) event.preventDefault(); });
document.addEventListener('visibilitychange', settle);

// A button with data-confirm first only shows that question, and sends its form at the next press.
addEventListener('submit', event => {
  const button = event.submitter, question = button?.dataset.confirm;
  if (event.target.getAttribute('method') !== 'post') return;
  if (settling()) {
    event.preventDefault(); // by the keyboard, which the style sheet cannot stop
  } else if (question && button.textContent !== question) {
    event.preventDefault();
    const label = [...button.childNodes];
    button.textContent = question;
    button.focus(); // Safari does not focus a button that is pressed
    button.addEventListener('blur', () => button.replaceChildren(...label), {once: true});
  }
  settle();
});
