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

/** Sets the form's fields from `params`. One that is missing or makes no sense gets its default. */
export function restoreSettings(form, params) {
  form.reset()
  for (const name of new FormData(form).keys()) {
    // A slider keeps the number within its range, and radio buttons ignore one that they do not offer.
    if (/^\d+$/.test(params.get(name))) form.elements[name].value = params.get(name)
  }
  form.dispatchEvent(new Event('input'))
}
