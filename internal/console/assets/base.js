// Every page works without this. It keeps the elements marked data-live up to
// date, counts down, copies, and asks before a button with data-confirm sends its form.
{
  const refreshEvery = 2000;
  const shown = new Map();
  for (const region of document.querySelectorAll('[data-live]')) shown.set(region.id, region.innerHTML);

  // What a person is typing in, reading or about to press must not move.
  const inUse = region => {
    const selection = getSelection();
    return region.querySelector('button:hover, [data-confirm]:focus, a:active, summary:active, :is(input, select, textarea):focus') ||
      [...region.querySelectorAll('textarea')].some(field => field.value !== field.defaultValue) ||
      !selection.isCollapsed && region.contains(selection.anchorNode);
  };

  const update = page => {
    for (const region of document.querySelectorAll('[data-live]')) {
      const fresh = page.getElementById(region.id);
      if (!fresh || fresh.innerHTML === shown.get(region.id) || inUse(region)) continue;
      shown.set(region.id, fresh.innerHTML);
      for (const details of region.querySelectorAll('details[id]')) page.getElementById(details.id)?.toggleAttribute('open', details.open);
      const focused = region.contains(document.activeElement) && document.activeElement.id;
      const [before, after] = [region, fresh].map(each => [...each.querySelectorAll('#pending .hold, .reply.open')].map(hold => hold.id));
      region.replaceChildren(...fresh.childNodes);
      // A press that was meant for one hold must not land on another that has just taken its place.
      if (before.some((id, i) => id !== after[i])) {
        region.inert = true;
        setTimeout(() => { region.inert = false; }, 1000);
      }
      if (focused) document.getElementById(focused)?.focus({preventScroll: true});
    }
    countDown();
  };

  const refresh = () => {
    if (document.hidden) return setTimeout(refresh, refreshEvery);
    const request = new XMLHttpRequest();
    request.open('GET', location.href);
    request.setRequestHeader('Postern-Refresh', '1');
    request.responseType = 'document';
    request.timeout = 30000;
    request.onloadend = () => {
      if (request.status === 200 && new URL(request.responseURL).pathname === '/console/login') return location.reload();
      document.getElementById('stale').hidden = request.status === 200;
      if (request.status === 200) update(request.response);
      setTimeout(refresh, refreshEvery);
    };
    request.send();
  };

  // The server gives the time left, so the browser's clock need not be right.
  const deadlines = new WeakMap();
  const countDown = () => {
    for (const time of document.querySelectorAll('[data-left]')) {
      if (!deadlines.has(time)) deadlines.set(time, performance.now() + Number(time.dataset.left));
      const seconds = Math.ceil((deadlines.get(time) - performance.now()) / 1000);
      if (seconds < 3600) time.textContent = seconds > 0 ? `in ${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, '0')}` : 'now';
    }
  };

  addEventListener('click', async ({target}) => {
    const button = target.closest('[data-copy]');
    if (!button) return;
    await navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
    button.textContent = 'Copied';
    setTimeout(() => { button.textContent = 'Copy'; }, 1500);
  });

  // The first press only changes the button's words, and the second sends the form.
  addEventListener('submit', event => {
    const button = event.submitter, question = button?.dataset.confirm;
    if (!question || button.textContent === question) return;
    event.preventDefault();
    const label = [...button.childNodes];
    button.textContent = question;
    button.addEventListener('blur', () => button.replaceChildren(...label), {once: true});
  });

  countDown();
  setInterval(countDown, 250);
  if (!document.querySelector('[data-still]')) setTimeout(refresh, refreshEvery);
}
