// @ts-check
// The button beside a command. It copies exactly the text that is shown.

const SAY_SO_MS = 2000;

document.addEventListener("click", async ({ target: button }) => {
  if (!(button instanceof HTMLElement && button.matches(".copy"))) return;
  const line = button.previousElementSibling;
  if (!line) return;
  try {
    await navigator.clipboard.writeText(line.textContent ?? "");
    button.textContent = "Copied";
  } catch {
    // The browser forbids it, and its own copy command still works.
    getSelection()?.selectAllChildren(line);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), SAY_SO_MS);
});
