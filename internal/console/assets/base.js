// Every page works without its scripts. This one counts down and copies.

// The server gives the time left, so the browser's clock need not be right.
const deadlines = new WeakMap();
const countDown = () => {
  for (const time of document.querySelectorAll('[data-left]')) {
    const {left} = time.dataset;
    if (deadlines.get(time)?.left !== left) deadlines.set(time, {left, at: performance.now() + Number(left)});
    const seconds = Math.ceil((deadlines.get(time).at - performance.now()) / 1000);
    if (seconds < 3600) time.textContent = seconds > 0 ? `in ${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, '0')}` : 'now';
  }
};
countDown();
setInterval(countDown, 250);

addEventListener('click', async ({target}) => {
  const button = target.closest('[data-copy]');
  if (!button) return;
  await navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
  button.textContent = 'Copied';
  setTimeout(() => { button.textContent = 'Copy'; }, 1500);
});
