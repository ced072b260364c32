/** Calls `apply` with the form's fields as numbers, now and at each change. */
export function watchSettings(form, apply) {
  function read() {
    for (const output of form.querySelectorAll('output')) {
      output.value = document.getElementById(output.htmlFor.value).value
    }
    apply(Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, Number(value)])))
  }
  form.addEventListener('input', read)
  read()
}
